#include "model/reader/heads.h"

#include "kernels/attention.h"

namespace plimsoll::modeling {
namespace {

constexpr uint32_t kHeadSizeStep = 16;

constexpr Name kHeadSize{"attention.key_length", "head_dim"};

}  // namespace

uint32_t read_head_size(Settings& settings, uint32_t width) {
  const uint32_t size =
      settings.has(kHeadSize) ? settings.count(kHeadSize, kMostWidth) : width / settings.count(kHeads, kMostHeads);
  if (size > 0 && size <= kLargestKvHead && size % kHeadSizeStep == 0) return size;
  settings.refuse("the head size ({}, or else the width over {}) is {}, but must be a multiple of {} up to {}",
                  settings.key(kHeadSize), settings.key(kHeads), size, kHeadSizeStep, kLargestKvHead);
  return kHeadSizeStep;
}

uint32_t read_head_size(Settings& settings, Name name) {
  return settings.multiple(name, kHeadSizeStep, kLargestKvHead);
}

uint32_t read_rotated_part(Settings& settings, uint32_t width, double default_share) {
  constexpr uint32_t kStep = 8;
  const uint32_t head_size = read_head_size(settings, width);
  double share = default_share;
  for (const std::string_view key :
       {"partial_rotary_factor", "rope_parameters.partial_rotary_factor", "rope_scaling.partial_rotary_factor",
        "rope_parameters.hybrid.partial_rotary_factor"}) {
    share = settings.positive_or({"", key}, share);
  }
  const double size = settings.is_gguf() ? settings.count({"rope.dimension_count", ""}, head_size) : head_size * share;
  if (size >= kStep && size <= head_size && static_cast<uint32_t>(size) % kStep == 0)
    return static_cast<uint32_t>(size);
  settings.refuse("{} asks to rotate {} values of each head, but that must be a multiple of {} up to {}",
                  settings.key({"rope.dimension_count", "partial_rotary_factor"}), size, kStep, head_size);
  return kStep;
}

}  // namespace plimsoll::modeling
