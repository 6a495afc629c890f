#include "base/launcher.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/cores.h"

namespace plimsoll {
namespace {

std::filesystem::path of_parent(const char* name) {
  return std::filesystem::path("/proc") / std::to_string(getppid()) / name;
}

std::filesystem::path link_of_parent(const char* name) {
  std::error_code unknown;
  return std::filesystem::read_symlink(of_parent(name), unknown);
}

}  // namespace

void widen_affinity_from_one_core() {
  std::array<cpu_set_t, 8> allowed{};  // room for the kernel's most, 8192
  if (count_performance_cores() == 1 && sched_getaffinity(getppid(), sizeof allowed, allowed.data()) == 0)
    sched_setaffinity(0, sizeof allowed, allowed.data());
}

bool parent_reads_a_terminal() {
  const std::string input = link_of_parent("fd/0");
  return input.starts_with("/dev/pts/") || input.starts_with("/dev/tty");
}

void share_output_of_parent(std::string_view program) {
  if (link_of_parent("exe").filename() != program) return;
  // The parent would write its errors over what is appended.
  std::error_code unknown;
  if (std::filesystem::is_regular_file(of_parent("fd/1"), unknown) && link_of_parent("fd/1") == link_of_parent("fd/2"))
    return;
  const int output = open(of_parent("fd/1").c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (output < 0) return;
  if (fcntl(output, F_SETFL, O_APPEND) == 0) dup2(output, STDOUT_FILENO);
  close(output);
}

}  // namespace plimsoll
