// How one expert lies in a slot of the expert cache: gate, up and down, each followed by any scales and minimums.
#pragma once

#include <vector>

#include "base/mapping.h"
#include "store/resident_weights.h"

namespace plimsoll {

Bytes slot_bytes_of(const StoredMlp& mlp);

uint8_t read_count(const StoredMlp& mlp);

// Appends the reads that fill the slot, and gives their total size.
Bytes add_slot_reads(const StoredMlp& mlp, const Mapping& slot, uint64_t tag, std::vector<Read>& reads);

MlpView view_in_slot(const StoredMlp& mlp, const Mapping& slot);

}  // namespace plimsoll
