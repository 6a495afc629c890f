#include "base/machine.h"

#include <link.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "base/cores.h"
#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr uint64_t kAnyCpus = std::numeric_limits<uint32_t>::max();

// Empty for a file that is not there: which ones exist depends on the kernel and its controllers.
std::string read_text(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    parts.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

bool lists(std::string_view commas, std::string_view item) { return std::ranges::count(split(commas, ','), item) > 0; }

// Nothing for "max" and "-1", the kernel's words for no limit.
std::optional<uint64_t> leading_number(std::string_view text, int base = 10) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  uint64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value, base).ec != std::errc()) return std::nullopt;
  return value;
}

std::optional<uint64_t> read_number(const std::string& path) { return leading_number(read_text(path)); }

// The number on the line of `table` that starts with the word `key`.
std::optional<uint64_t> field(std::string_view table, std::string_view key) {
  for (const std::string_view line : split(table, '\n')) {
    if (line.substr(0, line.find_first_of(" \t")) == key) return leading_number(line.substr(key.size()));
  }
  return std::nullopt;
}

// mountinfo writes a space or a backslash in a path as three octal digits.
std::string unescaped(std::string_view text) {
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto code = text[i] == '\\' ? leading_number(text.substr(i + 1, 3), 8) : std::nullopt;
    path += code ? static_cast<char>(*code) : text[i];
    if (code) i += 3;
  }
  return path;
}

// Where this process is in the v1 hierarchy that has `controller`, or in the v2 hierarchy if that is empty.
std::optional<std::string_view> own_cgroup(std::string_view memberships, std::string_view controller) {
  for (const std::string_view line : split(memberships, '\n')) {  // ID:CONTROLLERS:PATH
    const auto parts = split(line, ':');
    if (parts.size() < 3 || !(parts[1] == controller || lists(parts[1], controller))) continue;
    return line.substr(parts[0].size() + parts[1].size() + 2);
  }
  return std::nullopt;
}

// The part of `cgroup` below the top of a mount. A container may see the host's path but only its own subtree; where
// a namespace hides how the two relate, the top is all that can be read.
std::string_view path_below(std::string_view top, std::string_view cgroup) {
  if (top == "/") top = {};
  if (!cgroup.starts_with(top) || cgroup.starts_with("/..")) return {};
  cgroup.remove_prefix(top.size());
  return cgroup.starts_with('/') ? cgroup : std::string_view();
}

// The folders, ending in a slash, of this process's cgroup and its visible ancestors. `controller` as for own_cgroup.
std::vector<std::string> cgroup_folders(const std::string& root, std::string_view controller) {
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  const auto cgroup = own_cgroup(memberships, controller);
  if (!cgroup) return {};
  std::vector<std::string> folders;
  for (const std::string_view line : split(mounts, '\n')) {
    const auto words = split(line, ' ');  // ID PARENT DEVICE TOP POINT ... - TYPE SOURCE OPTIONS
    if (words.size() < 10) continue;
    const std::string_view type = words[words.size() - 3];
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(words.back(), controller)) continue;
    folders.push_back(root + unescaped(words[4]) + '/');
    for (const std::string_view name : split(path_below(unescaped(words[3]), *cgroup), '/')) {
      if (!name.empty()) folders.push_back(folders.back() + std::string(name) + '/');
    }
  }
  return folders;
}

void limit_memory(MachineLimits& limits, std::optional<uint64_t> limit, Bytes used) {
  if (!limit) return;
  limits.total = std::min(limits.total, Bytes(*limit));
  limits.available = std::min(limits.available, Bytes(*limit) - used);
}

// Rounds down: threads that wait for each other all stall when the quota runs out.
void limit_cpus(MachineLimits& limits, std::optional<uint64_t> quota, std::optional<uint64_t> period) {
  if (!quota || !period || *period == 0) return;
  limits.cpus = static_cast<uint32_t>(std::clamp<uint64_t>(*quota / *period, 1, limits.cpus));
}

// Page cache is counted by the file lists, since "cache" and "file" include tmpfs, which cannot be dropped.
void apply_cgroups_v1(MachineLimits& limits, const std::string& root) {
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    const std::string stat = read_text(folder + "memory.stat");
    const Bytes cache =
        Bytes(field(stat, "total_active_file").value_or(0)) + Bytes(field(stat, "total_inactive_file").value_or(0));
    const Bytes used = Bytes(read_number(folder + "memory.usage_in_bytes").value_or(0)) - cache;
    limit_memory(limits, read_number(folder + "memory.limit_in_bytes"), used);
    limit_memory(limits, field(stat, "hierarchical_memory_limit"), used);  // of ancestors out of sight, too
  }
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    limit_cpus(limits, read_number(folder + "cpu.cfs_quota_us"), read_number(folder + "cpu.cfs_period_us"));
  }
}

void apply_cgroups_v2(MachineLimits& limits, const std::string& root) {
  for (const std::string& folder : cgroup_folders(root, "")) {
    const std::string stat = read_text(folder + "memory.stat");
    const Bytes cache = Bytes(field(stat, "active_file").value_or(0)) + Bytes(field(stat, "inactive_file").value_or(0));
    const Bytes used = Bytes(read_number(folder + "memory.current").value_or(0)) - cache;
    limit_memory(limits, read_number(folder + "memory.max"), used);
    limit_memory(limits, read_number(folder + "memory.high"), used);  // past this one a process crawls
    const std::string bandwidth = read_text(folder + "cpu.max");
    const auto words = split(bandwidth, ' ');
    if (words.size() == 2) limit_cpus(limits, leading_number(words[0]), leading_number(words[1]));
  }
}

// Counts a list such as "0-3,8".
uint32_t online_cpus(const std::string& root) {
  const std::string list = read_text(root + "/sys/devices/system/cpu/online");
  uint64_t count = 0;
  for (const std::string_view range : split(list, ',')) {
    const auto first = leading_number(range);
    const auto last = leading_number(range.substr(range.rfind('-') + 1));
    if (first && last && *first <= *last) count += *last - *first + 1;
  }
  return static_cast<uint32_t>(count == 0 ? kAnyCpus : std::min(count, kAnyCpus));
}

Bytes own_status(std::string_view key) { return KiB(field(read_text("/proc/self/status"), key).value_or(0)); }

Bytes room_under_rlimit(int resource, Bytes used) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return Bytes::max();
  return Bytes(limit.rlim_cur) - used;
}

void apply_process_limits(MachineLimits& limits) {
  limits.available = std::min({limits.available, room_under_rlimit(RLIMIT_AS, own_status("VmSize:")),
                               room_under_rlimit(RLIMIT_DATA, own_status("VmData:"))});
  std::array<cpu_set_t, 8> allowed{};  // room for the kernel's most, 8192
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) == 0) {
    limits.cpus = static_cast<uint32_t>(CPU_COUNT_S(sizeof allowed, allowed.data()));
  }
  static const uint32_t cores = count_performance_cores();
  if (cores > 0) limits.cpus = std::min(limits.cpus, cores);
}

// Only the pages that are looked at become resident. libcurl may bring in 30 MB of Unicode tables that never are.
constexpr Bytes kMostOfALibraryTable = MiB(2);

int add_loadable_segments(dl_phdr_info* object, size_t /*size*/, void* total) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  for (size_t i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD) continue;
    const Bytes size = Bytes(segment.p_vaddr % page + segment.p_memsz).rounded_up(page);
    const bool library_table = object->dlpi_name[0] != '\0' && segment.p_flags == PF_R;
    *static_cast<Bytes*>(total) += library_table ? std::min(size, kMostOfALibraryTable) : size;
  }
  return 0;
}

}  // namespace

Result<MachineLimits> read_machine_limits(const std::string& root) {
  const std::string prefix = root.ends_with('/') ? root.substr(0, root.size() - 1) : root;
  const std::string meminfo = read_text(prefix + "/proc/meminfo");
  const auto total = field(meminfo, "MemTotal:");
  const auto available = field(meminfo, "MemAvailable:");
  if (!total || !available) return failed("cannot read the machine's memory from {}/proc/meminfo; mount /proc", prefix);

  MachineLimits limits{.total = KiB(*total), .available = KiB(*available), .cpus = online_cpus(prefix)};
  if (prefix.empty()) apply_process_limits(limits);
  apply_cgroups_v1(limits, prefix);
  apply_cgroups_v2(limits, prefix);
  if (limits.cpus == kAnyCpus) limits.cpus = 1;
  return limits;
}

Bytes resident_bytes() { return own_status("VmRSS:"); }

// Not getrusage, whose peak survives exec and so can be that of the parent.
Bytes peak_resident_bytes() { return own_status("VmHWM:"); }

Bytes mapped_code_bytes() {
  Bytes total;
  dl_iterate_phdr(add_loadable_segments, &total);
  return total;
}

}  // namespace plimsoll
