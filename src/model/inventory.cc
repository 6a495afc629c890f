#include "model/inventory.h"

#include <algorithm>

#include "compute/vulkan/shaders.h"

namespace plimsoll {
namespace {

void add(ResidentList& list, const Needs& needs) {
  const auto is_present = [](const StoredMatrix& stored) { return stored.present(); };
  std::ranges::copy_if(needs.matrices, std::back_inserter(list.matrices), is_present);
  std::ranges::copy_if(needs.vectors, std::back_inserter(list.vectors), is_present);
}

void add(ResidentList& list, std::span<const Sublayer> sublayers) {
  for (const Sublayer& sublayer : sublayers) {
    add(list, needs_of(sublayer.residual));
    add(list, sublayer.block.needs());
  }
}

bool is_divisible(const Needs& needs, const StoredMatrix& matrix) {
  return std::ranges::count(needs.divisible, matrix.identity(), &StoredMatrix::identity) > 0;
}

// Adds the vectors to both lists, and each matrix to one.
void divide(const Needs& needs, const GpuShare& share, bool is_on_gpu, ResidentList& host, ResidentList& gpu) {
  add(host, {.vectors = needs.vectors});
  if (is_on_gpu) add(gpu, {.vectors = needs.vectors});
  for (const StoredMatrix& matrix : needs.matrices) {
    if (matrix.present())
      (is_on_gpu && share.takes(matrix, is_divisible(needs, matrix)) ? gpu : host).matrices.push_back(matrix);
  }
}

void divide(const ModelSpec& spec, uint32_t index, const GpuShare& share, ResidentList& host, ResidentList& gpu) {
  divide(needs_of(spec.trunk[index].residual), share, index < share.sublayers, host, gpu);
  divide(spec.trunk[index].block.needs(), share, index < share.sublayers, host, gpu);
}

bool has_head_on_gpu(const ModelSpec& spec, const GpuShare& share) {
  return share.head && share.takes(spec.output_matrix(), true);
}

// For the sublayers that are on the GPU, and the head if that is.
void divide_share(const ModelSpec& spec, const GpuShare& share, ResidentList& host, ResidentList& gpu) {
  for (uint32_t index = 0; index < share.sublayers; ++index) divide(spec, index, share, host, gpu);
  if (spec.embedding_norm) gpu.vectors.push_back(*spec.embedding_norm);
  if (!share.head) return;
  divide(needs_of(spec.readout), share, true, host, gpu);
  (has_head_on_gpu(spec, share) ? gpu : host).matrices.push_back(spec.output_matrix());
}

Bytes heap_bytes(std::span<const Sublayer> sublayers) {
  constexpr Bytes kEach = KiB(8);  // its spec and needs, and its entries in the stores of weights
  Bytes total = kEach * sublayers.size();
  for (const Sublayer& sublayer : sublayers) {
    if (const Experts* experts = sublayer.block.needs().experts)
      total += Bytes(sizeof(StoredMlp)) * experts->weights.capacity() +
               Bytes(sizeof(uint16_t)) * experts->by_token.capacity();
    if (const NgramTable* table = sublayer.block.needs().ngrams)
      total += Bytes(sizeof(StoredMatrix)) * table->parts.capacity();
  }
  return total;
}

constexpr uint64_t kMostBands = 512;

// Bands are few enough to cost little heap, and large enough to be read quickly.
Bytes band_size(const ModelSpec& spec) {
  Bytes total = spec.output_matrix().size();
  for (const Sublayer& sublayer : spec.trunk) {
    for (const StoredMatrix& matrix : sublayer.block.needs().divisible) total += matrix.size();
  }
  return std::max(KiB(64), Bytes(total.count() / kMostBands));
}

}  // namespace

bool GpuShare::takes(const StoredMatrix& matrix, bool divisible) const {
  return types[static_cast<size_t>(matrix.type)] && matrix.factor_count == 0 &&
         matrix.columns % shader::Product::kColumnStep == 0 &&
         (divisible || matrix.rows <= kMostWorkgroups * shader::Product::kFewRows) &&
         read_buffer_bytes(divisible ? matrix.slice(0, 1) : matrix) <= largest;
}

ResidentList gpu_list(const ModelSpec& spec, const GpuShare& share) {
  ResidentList host, gpu;
  divide_share(spec, share, host, gpu);
  return gpu;
}

std::vector<StoredMatrix> left_beside_gpu(const ModelSpec& spec, const GpuShare& share) {
  ResidentList host, gpu;
  divide_share(spec, share, host, gpu);
  return host.matrices;
}

ResidentList resident_list(const ModelSpec& spec, bool with_embedding) {
  ResidentList list = draft_resident_list(spec), gpu;
  if (!has_head_on_gpu(spec, spec.gpu)) list.matrices.push_back(spec.output_matrix());
  if (with_embedding) list.matrices.push_back(spec.embedding);
  list.vectors.insert(list.vectors.end(), {spec.embedding_rescaling.bias, spec.embedding_rescaling.scale});
  if (spec.embedding_norm) list.vectors.push_back(*spec.embedding_norm);
  for (const Rope& rope : spec.ropes) list.vectors.push_back(rope.divisors);
  if (spec.long_rope) list.vectors.push_back(spec.long_rope->rope.divisors);
  divide(needs_of(spec.readout), spec.gpu, spec.gpu.head, list, gpu);
  for (uint32_t index = 0; index < spec.trunk.size(); ++index) divide(spec, index, spec.gpu, list, gpu);
  list.vectors.push_back(spec.embedding.factors());
  for (const StoredMatrix& matrix : list.matrices) {
    if (matrix.factors().present()) list.vectors.push_back(matrix.factors());
  }
  return list;
}

DenseSet dense_set(const ModelSpec& spec) {
  DenseSet set{.first_of_head = static_cast<uint32_t>(spec.trunk.size()), .band = band_size(spec)};
  const auto bands_of = [&](const StoredMatrix& matrix) {
    std::vector<StoredMatrix> bands;
    for (uint32_t first = 0, rows = rows_in_band(matrix, set.band); first < matrix.rows; first += rows)
      bands.push_back(matrix.slice(first, std::min(rows, matrix.rows - first)));
    return bands;
  };
  for (uint32_t index = 0; index < spec.trunk.size(); ++index) {
    ResidentList own, gpu;
    divide(spec, index, spec.gpu, own, gpu);
    std::vector<StoredMatrix>& group = set.groups.emplace_back();
    for (const StoredMatrix& matrix : own.matrices) {
      const bool divides = is_divisible(spec.trunk[index].block.needs(), matrix);
      std::ranges::copy(divides ? bands_of(matrix) : std::vector{matrix}, std::back_inserter(group));
    }
  }
  if (has_head_on_gpu(spec, spec.gpu)) return set;
  for (const StoredMatrix& band : bands_of(spec.output_matrix())) set.groups.push_back({band});
  return set;
}

ResidentList list_beside_dense(const ModelSpec& spec) {
  ResidentList list = draft_resident_list(spec), gpu;
  divide(needs_of(spec.readout), spec.gpu, spec.gpu.head, list, gpu);
  list.vectors = resident_list(spec, false).vectors;
  return list;
}

ExpertSet expert_set(const ModelSpec& spec, uint32_t kept) {
  ExpertSet set{.kept = kept, .trunk_layers = static_cast<uint32_t>(spec.trunk.size())};
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    const Experts* experts = spec.sublayer(index).block.needs().experts;
    const auto weights = experts != nullptr ? experts->weights : std::span<const StoredMlp>();
    const auto owner = std::ranges::find(set.layers, weights.data(), &std::span<const StoredMlp>::data);
    const bool repeats = experts != nullptr && owner != set.layers.end();
    set.owners.push_back(repeats ? static_cast<uint32_t>(owner - set.layers.begin()) : index);
    set.layers.push_back(repeats ? std::span<const StoredMlp>() : weights);
    if (experts != nullptr) set.used_per_token = std::max(set.used_per_token, experts->used);
  }
  return set;
}

std::vector<const Experts*> routed_experts(const ModelSpec& spec) {
  std::vector<const Experts*> layers(spec.trunk.size());
  std::ranges::transform(spec.trunk, layers.begin(),
                         [](const Sublayer& sublayer) { return sublayer.block.needs().experts; });
  return layers;
}

ResidentList expert_vectors(const ModelSpec& spec) {
  Needs needs;
  for (const Experts* experts : routed_experts(spec)) {
    if (experts != nullptr) needs.add_experts(*experts);
  }
  return {.vectors = needs.vectors};
}

ResidentList draft_resident_list(const ModelSpec& spec) {
  if (!spec.drafting) return {};
  const DraftSpec& draft = *spec.draft;
  ResidentList list{.matrices = {draft.join}, .vectors = {draft.embedding_norm, draft.state_norm}};
  if (draft.join_state.present()) list.matrices.push_back(draft.join_state);
  add(list, needs_of(draft.readout));
  add(list, draft.sublayers);
  return list;
}

Bytes spec_heap_bytes(const ModelSpec& spec) {
  const Bytes trunk = Bytes(512) * kMostBands + ExpertCache::heap_bytes(expert_set(spec)) + heap_bytes(spec.trunk);
  return spec.draft ? trunk + heap_bytes(spec.draft->sublayers) : trunk;
}

}  // namespace plimsoll
