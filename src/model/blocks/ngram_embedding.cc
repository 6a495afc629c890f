#include "model/blocks/ngram_embedding.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "kernels/recurrence.h"

namespace plimsoll::modeling {
namespace {

constexpr uint32_t kMostNgramTokens = 8, kMostHeadsPerNgram = 64, kMostParts = 1U << 12, kMostTableRows = 1U << 31;

constexpr Name kTableLayers{"ple.layers", "ple_layer_ids"};

// A checkpoint keeps the table in parts, unless it was saved without converting it back.
std::vector<StoredMatrix> read_parts(const Layer& layer, uint32_t row_size) {
  const std::string stem = layer.path("ple.ple_embedding.ngram_embedding.");
  const std::string whole = layer.settings.is_gguf() ? "per_layer_token_embd.weight" : stem + "weight";
  const bool split = !layer.settings.is_gguf() && !layer.tensors.has(whole);
  std::vector<StoredMatrix> parts(split ? layer.settings.count({"", "split_ngram_parts"}, kMostParts) : 1);
  for (size_t i = 0; i < parts.size() && layer.settings.status().ok(); ++i) {
    const std::string name = split ? fmt::format("{}shard_{}.weight", stem, i) : whole;
    parts[i] = layer.tensors.matrix(name, layer.tensors.rows_of(name, kMostTableRows), row_size);
    if (parts[i].factors().present()) layer.settings.refuse("tensor {} has a scale, which is not supported", name);
    if (parts[i].type != parts.front().type || has_separate_scales(parts[i].type)) {
      layer.settings.refuse("tensor {} has type {}, but all of the table must have one type of floats or of GGUF's",
                            name, info(parts[i].type).name);
    }
  }
  return parts;
}

Token read_separator(Settings& settings) {
  constexpr Name kSeparator{"ple.eos_token_id", "eos_token_id"};
  const std::vector<double> ids = settings.numbers(kSeparator);
  if (!ids.empty() && ids.front() >= 0 && ids.front() < kMostVocabulary) return static_cast<Token>(ids.front());
  settings.refuse("{} must name the token at which n-grams end", settings.key(kSeparator));
  return 0;
}

NgramTable read_table(const Layer& layer) {
  constexpr Name kLongest{"ple.ngram_size", "ngram_size"};
  Settings& settings = layer.settings;
  const uint32_t longest = settings.count(kLongest, kMostNgramTokens);
  if (longest < 2) settings.refuse("{} is {}, but must be at least 2", settings.key(kLongest), longest);
  const uint32_t heads_each = settings.count({"ple.heads_per_ngram", "heads_per_ngram"}, kMostHeadsPerNgram);
  const uint32_t heads = std::max(longest - 1, 1U) * heads_each;
  const uint32_t row_size = settings.is_gguf()
                                ? settings.count({"embedding_length_per_layer_input", ""}, kMostWidth / heads)
                                : settings.count_or({"", "ple_embed_dim"}, kMostWidth, layer.width) / heads;
  const auto constants = [&](Name name, uint32_t count) {
    return layer.tensors.constants(name.gguf, layer.path("ple.ple_embedding.").append(name.checkpoint), count);
  };
  NgramTable table{.parts = read_parts(layer, row_size),
                   .multipliers = constants({"ple.layer_multipliers", "layer_multipliers"}, longest),
                   .separator = read_separator(settings)};
  uint64_t rows = 0;
  for (const StoredMatrix& part : table.parts) rows += part.rows;
  rows = std::min<uint64_t>(rows, kMostTableRows);
  const std::vector<uint64_t> firsts = constants({"ple.head_offsets", "ngram_heads_offsets"}, heads);
  const std::vector<uint64_t> counts = constants({"ple.head_vocab_sizes", "ngram_heads_vocab_sizes"}, heads);
  for (uint32_t head = 0; head < heads; ++head) {
    if (counts[head] == 0 || counts[head] > rows || firsts[head] > rows - counts[head]) {
      settings.refuse(
          "head {} of the n-gram table is to have {} rows from row {}, but the table has {}; convert the model again",
          head, counts[head], firsts[head], rows);
    }
    table.heads.push_back(
        {2 + head / heads_each, static_cast<uint32_t>(firsts[head]), static_cast<uint32_t>(counts[head])});
  }
  return table;
}

uint32_t dilation_of(const NgramTable& table) { return static_cast<uint32_t>(table.multipliers.size()); }

}  // namespace

void NgramEmbedding::needs(Needs& needs) const {
  needs.add_matrices({key, value});
  needs.add_vectors({key_norm, stream_norm, value_norm, taps});
  needs.ngrams = &table;
  needs.state_floats = size_t{taps.rows} * (taps.columns - 1) * dilation_of(table);
  needs.state_inputs = taps.rows;
}

NgramEmbedding::Scratch NgramEmbedding::carve(ScratchArena& arena) const {
  return {.keys = arena.take(key.rows),
          .value = arena.take(value.rows),
          .gates = arena.take(key.rows / value.rows),
          .gated = arena.take(key.rows)};
}

Status NgramEmbedding::run(const Step& step, const Scratch& scratch) const {
  constexpr float kLeastLikeness = 1e-6F;
  Device& device = step.device;
  const DeviceFloats keys = scratch.keys.as_heads(value.rows), gated = scratch.gated.as_heads(value.rows);
  const DeviceFloats gates = scratch.gates.as_heads(1);
  TRY(device.await_ngrams());
  device.multiply(step.ngrams, {{key, scratch.keys}, {value, scratch.value}});
  device.rms_norm(keys, key_norm, step.epsilon, keys);
  device.rms_norm(step.streams.as_heads(value.rows), stream_norm, step.epsilon, gated);
  device.dot(keys, gated, gates);
  device.divide(gates, std::sqrt(static_cast<float>(value.rows)));
  device.signed_root(gates, kLeastLikeness);
  device.copy(scratch.value.repeated(gated.heads), gated);
  device.gate_by_sigmoid(gated, gates);
  device.add(scratch.gated, 1, step.streams);

  device.rms_norm(gated, value_norm, step.epsilon, gated);
  device.convolve(scratch.gated.as_heads(std::gcd(key.rows, kMostConvolvedChannels)),
                  {.weights = taps, .then_silu = true, .dilation = dilation_of(table)}, step.context->state);
  device.add(scratch.gated, 1, step.streams);
  return {};
}

bool has_ngram_embedding(const Layer& layer) {
  Settings& settings = layer.settings;
  const std::vector<double> listed = settings.numbers(kTableLayers);
  if (listed.size() > 1) {
    settings.refuse("{} lists {} layers, but only one n-gram table is supported", settings.key(kTableLayers),
                    listed.size());
  }
  if (listed.empty()) return false;
  const double index = listed.front() - (settings.is_gguf() ? 0 : 1);
  if (!(index >= 0 && index < settings.count(kLayers, kMostLayers))) {
    settings.refuse("{} names a layer that the model does not have", settings.key(kTableLayers));
  }
  return index == layer.index;
}

NgramEmbedding read_ngram_embedding(const Layer& layer, uint32_t streams) {
  Tensors& tensors = layer.tensors;
  NgramEmbedding block{.table = read_table(layer)};
  const auto joined = static_cast<uint32_t>(block.table.heads.size() * block.table.row_size());
  const uint32_t all = streams * layer.width;
  if (all % kConvolvedChannelStep != 0) {
    layer.settings.refuse("the streams have {} values in all, but must have a multiple of {}", all,
                          kConvolvedChannelStep);
  }
  block.key = tensors.matrix(layer.weight({"ple_key", "ple.key_proj"}), all, joined);
  block.key_norm = tensors.norm(layer.weight({"ple_norm_key", "ple.norm_key"}), all);
  block.stream_norm = tensors.norm(layer.weight({"ple_norm_query", "ple.norm_query"}), all);
  block.value = tensors.matrix(layer.weight({"ple_value", "ple.value_proj"}), layer.width, joined);
  block.value_norm = tensors.norm(layer.weight({"ple_norm_conv", "ple.norm_conv"}), all);
  block.taps = tensors.taps(layer.weight({"ple_conv1d", "ple.conv1d"}), all, 1,
                            layer.settings.count({"ple.conv_kernel", "ple_conv_kernel_size"}, kMostTaps));
  return block;
}

}  // namespace plimsoll::modeling
