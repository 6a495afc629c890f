// A family says which shared blocks make up a layer, and with which options. Each has a file in this folder and a
// line in the list in family.cc.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/families/rope.h"
#include "model/families/settings.h"
#include "model/families/tensors.h"
#include "model/spec.h"

namespace plimsoll::families {

// The layer that is being read.
struct Layer {
  Settings& settings;
  Tensors& tensors;
  uint32_t index;
  uint32_t width;

  // The full names of its tensors.
  std::string path(std::string_view name) const {
    return tensors.layers_prefix() + std::to_string(index) + "." + std::string(name);
  }
  std::string weight(Name name) const { return path(settings.pick(name)) + ".weight"; }
  std::string bias(Name name) const { return path(settings.pick(name)) + ".bias"; }
};

struct Family {
  std::string_view gguf_name;        // general.architecture; a GGUF gets the first family in the list with this name
  std::string_view model_type;       // in config.json
  std::string_view multimodal_type;  // the model_type of a folder that holds it beside a vision model
  bool has_gguf = true;              // if not, `gguf_name` is only what the family is called
  bool has_mlx = true;               // whether mlx-lm has it, so that the layout of its MLX folders is known
  RopeOptions rope;
  bool slides_by_default = false;  // whether config.json's sliding_window counts without use_sliding_window
  bool reads_windows = false;      // whether read_blocks does; if not, a window limits the context
  bool norms_less_one = false;     // whether a checkpoint's norms multiply by one plus their weights
  std::string_view quantization;   // the quant_method that its checkpoints are published in
  std::string_view gguf_feed_forward_norm = "ffn_norm";
  void (*read_blocks)(const Layer&, LayerSpec&) = nullptr;       // attention and feed-forward
  void (*read_scales)(Settings&, ModelSpec&) = nullptr;          // optional
  void (*read_rest)(Settings&, Tensors&, ModelSpec&) = nullptr;  // optional: once the trunk has been read
};

Result<const Family*> find_family(const Catalogue& catalogue);

}  // namespace plimsoll::families
