#pragma once

#include "cli/arguments.h"
#include "cluster/mpi_cluster.h"

namespace plimsoll::cluster {

// Gets the workers as far as the command needs them, and then runs it as the ordinary program would.
Status lead(MpiCluster& cluster, uint32_t ranks, cli::Arguments arguments);

}  // namespace plimsoll::cluster
