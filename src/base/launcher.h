// For a process that a launcher started, which is its parent.
#pragma once

#include <string_view>

namespace plimsoll {

// If the process is bound to one core, it gets those of its parent.
void widen_affinity_from_one_core();
bool parent_reads_a_terminal();
// If the parent is this program, standard output goes straight to the parent's, where that can be opened again.
void share_output_of_parent(std::string_view program);

}  // namespace plimsoll
