#pragma once

#include "model/families/family.h"

namespace plimsoll::families {

uint32_t read_latent_rotated_size(Settings& settings, uint32_t width);

// With dense attention.
MlaSpec read_mla(const Layer& layer);

// Makes the trunk's attention sparse. `full` says which layers have an indexer; the others share the one below. If any
// indexer's weights are missing, attention stays dense and the model says so.
void read_indexers(Settings& settings, Tensors& tensors, const std::vector<bool>& full, RopeStyle style,
                   ModelSpec& model);

}  // namespace plimsoll::families
