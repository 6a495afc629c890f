#include <cstdio>
#include <cstdlib>

#include "base/errors.h"
#include "base/launcher.h"
#include "base/machine.h"
#include "base/system.h"
#include "cli/loading.h"
#include "cli/program.h"
#include "cli/prompt.h"
#include "cluster/root.h"
#include "cluster/worker.h"

namespace plimsoll::cluster {
namespace {

// MPI's lists of fragments grow a little with use, and a figure that is rounded to this seldom differs between starts.
constexpr Bytes kMargin = MiB(16);

struct World {
  int rank = 0, ranks = 1;
  Bytes memory;  // that MPI takes
};

World join(int& count, char**& words) {
  cli::process_options({});  // counts the program's code, before MPI loads more
  const Bytes before = resident_bytes();
  World world;
  int threading = 0;
  MPI_Init_thread(&count, &words, MPI_THREAD_SERIALIZED, &threading);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.ranks);
  // Rank 0 has a channel to each, and the transport as much again.
  const Bytes channels = Channel::kPiece * 2 * (world.rank == 0 ? world.ranks : 1);
  world.memory = (resident_bytes() - before + channels + MpiCluster::kStack).rounded_up(kMargin.count()) + kMargin;
  return world;
}

Result<std::optional<cli::Arguments>> parse(int count, char** words, const World& world) {
  TRY_ASSIGN(std::optional<cli::Arguments> arguments, cli::parse_arguments(count, words));
  if (arguments) arguments->options.host_items.push_back({"MPI and its buffers", world.memory});
  return arguments;
}

int run_worker(int count, char** words, const World& world) {
  const Status status = cli::run_guarded([&] {
    return work_for_root(world.rank, [&]() -> Result<cli::Arguments> {
      TRY_ASSIGN(const std::optional<cli::Arguments> arguments, parse(count, words, world));
      return arguments ? Result<cli::Arguments>(*arguments) : bad_usage("it was given no command");
    });
  });
  if (status.ok()) MPI_Finalize();
  return status.ok() || status.error().kind == ErrorKind::kCancelled ? 0 : cli::conclude(status);
}

int run_root(int count, char** words, const World& world) {
  const auto ranks = static_cast<uint32_t>(world.ranks);
  // mpirun holds back an unfinished line, and gives it to standard error if anything is written there meanwhile.
  share_output_of_parent("prte");
  MpiCluster cluster;
  const Status status = cli::run_guarded([&]() -> Status {
    TRY(cluster.connect(ranks));
    TRY_ASSIGN(const std::optional<cli::Arguments> arguments, parse(count, words, world));
    if (!arguments) return {};
    // The launcher makes a terminal look like a pipe, which a given prompt would wait for.
    if (cli::names_prompt(*arguments) && arguments->prompt_file != "-" && parent_reads_a_terminal() &&
        std::freopen("/dev/null", "r", stdin) == nullptr)
      return failed("cannot close standard input: {}", describe_errno(errno));
    return lead(cluster, ranks, *arguments);
  });
  const bool is_whole = cluster.dismiss();
  if (is_whole) MPI_Finalize();
  const int exit_status = cli::conclude(status);
  if (!is_whole) MPI_Abort(MPI_COMM_WORLD, exit_status);
  return exit_status;
}

}  // namespace
}  // namespace plimsoll::cluster

int main(int count, char** words) {
  plimsoll::configure_malloc();
  // For one or two ranks, mpirun binds each to a core.
  plimsoll::widen_affinity_from_one_core();
  const plimsoll::cluster::World world = plimsoll::cluster::join(count, words);
  return (world.rank == 0 ? plimsoll::cluster::run_root : plimsoll::cluster::run_worker)(count, words, world);
}
