// The operations on a sequence's context and state.
#include <algorithm>

#include "compute/vulkan/gpu_device.h"

namespace plimsoll {
namespace {

uint32_t narrow(size_t value) { return static_cast<uint32_t>(value); }
uint32_t number_of(KvType type) { return static_cast<uint32_t>(type); }
uint32_t element_bytes(KvType type) { return type == KvType::kF32 ? 4 : type == KvType::kF16 ? 2 : 1; }

shader::LatentAttention::Plane plane_of(const KeyRows& rows) {
  return {narrow(rows.offset), narrow(rows.row_bytes()), rows.rotated, rows.plain, number_of(rows.type)};
}

Kernel kernel_for(Shader attention, const KvHeads& context) {
  return {attention, shader::Attention::largest_size(context.first.head_size)};
}

Grid grid_of(const shader::Store& store, uint32_t rows) {
  return {divide_up(store.heads * store.size / store.block, shader::kNarrow), rows, 1};
}

}  // namespace

void GpuDevice::store_part(const KvHeads& context, const DeviceFloats& keys, const DeviceFloats& values,
                           const Part& part) {
  const KvHead& head = context.first;
  const GpuPages::Table table = pages_.table_of(part.segment, range_of(context).kind);
  Order order = part.order;
  for (const bool is_keys : {true, false}) {
    const KvType type = is_keys ? head.types.keys : head.types.values;
    const Plane plane = is_keys ? head.keys() : head.values();
    const shader::Store store{.values = on_gpu((is_keys ? keys : values).take_rows(part.first, part.count)),
                              .pages = table.address,
                              .page_count = table.count,
                              .first_row = part.first_in_sequence,
                              .heads = context.count,
                              .size = head.head_size,
                              .block = head.block(),
                              .type = number_of(type),
                              .head_step = narrow(head.bytes()),
                              .offset = narrow(plane.offset),
                              .row_step = plane.width,
                              .element_step = element_bytes(type) * (is_keys ? kPageRows : 1),
                              .scale_offset = narrow(plane.end()),
                              .scale_row_step = 2,
                              .scale_step = 2 * kPageRows,
                              .divides_by_stored_scale = 1};
    stream_.launch({Shader::kStore}, grid_of(store, part.count), store, std::exchange(order, Order::kBeside));
  }
}

void GpuDevice::store(const KvHeads& context, DeviceFloats keys, DeviceFloats values) {
  if (!has(kernel_for(Shader::kAttentionFew, context)) || !pages_.holds(range_of(context)))
    return CpuDevice::store(context, keys, values);
  pages_.to_gpu(range_of(context));
  for_parts([&](const Part& part) { store_part(context, keys, values, part); });
}

void GpuDevice::attend_part(const KvHeads& context, const Attention& attention, const Part& part) {
  const KvHead& head = context.first;
  const GpuPages::Table table = pages_.table_of(part.segment, range_of(context).kind);
  const uint32_t group = attention.queries.heads / context.count;
  shader::Rows sinks{gpu_weights_.vector(attention.sinks), 0, 1};
  if (attention.token_sinks.size > 0)
    sinks = on_gpu(attention.token_sinks.take_rows(part.first, part.count).as_heads(1));
  const bool is_few = part.count <= shader::Attention::kFewRows;
  const Kernel kernel = kernel_for(is_few ? Shader::kAttentionFew : Shader::kAttentionMany, context);
  const uint32_t together = is_few ? 1 : shader::Attention::kQueryValues / kernel.variant;
  stream_.launch(kernel, {divide_up(part.count * group, together), context.count, 1},
                 shader::Attention{.queries = on_gpu(attention.queries.take_rows(part.first, part.count)),
                                   .results = written(attention.out.take_rows(part.first, part.count)),
                                   .sinks = sinks,
                                   .pages = table.address,
                                   .page_count = table.count,
                                   .first_row = part.first_in_sequence,
                                   .rows = part.count,
                                   .seen_by_all = attention.bidirectional ? batch_[part.segment].context->rows() : 0,
                                   .window = context.window,
                                   .group = group,
                                   .size = head.head_size,
                                   .block = head.block(),
                                   .head_step = narrow(head.bytes()),
                                   .key_type = number_of(head.types.keys),
                                   .keys = narrow(head.keys().offset),
                                   .key_scales = narrow(head.key_scales().offset),
                                   .value_type = number_of(head.types.values),
                                   .values = narrow(head.values().offset),
                                   .value_scales = narrow(head.value_scales().offset),
                                   .score_scale = attention.score_scale},
                 part.order);
}

void GpuDevice::attend(const KvHeads& context, const Attention& attention) {
  const uint64_t queries = uint64_t{rows_} * (attention.queries.heads / context.count);
  const Kernel kernel = kernel_for(Shader::kAttentionMany, context);
  if (!has(kernel, {attention.sinks}) || !pages_.holds(range_of(context)) || attention.distance_bias.table.present() ||
      queries * kernel.variant > uint64_t{kMostWorkgroups} * shader::Attention::kQueryValues) {
    return CpuDevice::attend(context, attention);
  }
  pages_.to_gpu(range_of(context));
  // More rows at once would reuse a window page that the first of them still see.
  const uint32_t most = context.window > 0 ? kPageRows : rows_;
  for (uint32_t done = 0; done < rows_; done += most) {
    const auto for_pieces = [&](FunctionRef<void(const Part&)> work) {
      Order order = Order::kAfter;
      for_parts([&](const Part& part) {
        if (done >= part.count) return;
        work({part.segment, part.first + done, std::min(most, part.count - done), part.first_in_sequence + done,
              std::exchange(order, Order::kBeside)});
      });
    };
    for_pieces([&](const Part& piece) { store_part(context, attention.keys, attention.values, piece); });
    for_pieces([&](const Part& piece) { attend_part(context, attention, piece); });
  }
}

bool GpuDevice::holds(const KeyRows& rows) const {
  return has({Shader::kLatentAttention}) && rows.run == 1 && rows.window == 0 && pages_.holds(range_of(rows));
}

void GpuDevice::store(const KeyRows& context, DeviceFloats rotated, DeviceFloats plain) {
  if (!holds(context)) return CpuDevice::store(context, rotated, plain);
  pages_.to_gpu(range_of(context));
  const KvType rotated_type = context.type == KvType::kF32 ? KvType::kF32 : KvType::kF16;
  const auto put = [&](const DeviceFloats& values, KvType type, size_t offset) {
    if (values.size == 0) return;
    for_parts([&](const Part& part) {
      const GpuPages::Table table = pages_.table_of(part.segment, PageKind::kContext);
      const shader::Store store{.values = on_gpu(values.take_rows(part.first, part.count)),
                                .pages = table.address,
                                .page_count = table.count,
                                .first_row = part.first_in_sequence,
                                .heads = 1,
                                .size = values.size,
                                .block = type == KvType::kQ8_0 ? KeyRows::kScaleValues : KeyRows::kWidthStep,
                                .type = number_of(type),
                                .offset = narrow(offset),
                                .row_step = narrow(context.row_bytes()),
                                .element_step = element_bytes(type),
                                .scale_offset = narrow(offset + values.size),
                                .scale_row_step = narrow(context.row_bytes()),
                                .scale_step = 2};
      stream_.launch({Shader::kStore}, grid_of(store, part.count), store, part.order);
    });
  };
  put(rotated, rotated_type, context.offset);
  put(plain, context.type, context.offset + size_t{context.rotated} * element_bytes(rotated_type));
}

void GpuDevice::attend(std::span<const KeyRows> keys, std::span<const KeyRows> values, const RowAttention& attention) {
  const auto is_held = [&](const KeyRows& rows) { return holds(rows); };
  const std::span<const KeyRows> averaged = values.empty() ? keys : values;
  if (!std::ranges::all_of(keys, is_held) || !std::ranges::all_of(values, is_held) ||
      !has({Shader::kLatentAttention}, {attention.sinks}) || attention.queries.size > keys.front().width() ||
      attention.out.size > averaged.front().width()) {
    return CpuDevice::attend(keys, values, attention);
  }
  const uint32_t group = attention.queries.heads / narrow(keys.size());
  const uint64_t sinks = gpu_weights_.vector(attention.sinks);
  for (uint32_t head = 0; head < keys.size(); ++head) {
    pages_.to_gpu(range_of(keys[head]));
    if (!values.empty()) pages_.to_gpu(range_of(values[head]));
    for_parts([&](const Part& part) {
      const auto own = [&](const DeviceFloats& all) {
        return all.take_rows(part.first, part.count).take_heads(head * group, group);
      };
      const shader::Rows chosen =
          attention.chosen.size > 0 ? on_gpu(attention.chosen.take_rows(part.first, part.count)) : shader::Rows();
      stream_.launch({Shader::kLatentAttention}, {divide_up(group, shader::LatentAttention::kHeads), part.count, 1},
                     shader::LatentAttention{.queries = on_gpu(own(attention.queries)),
                                             .results = written(own(attention.out)),
                                             .sinks = sinks != 0 ? sinks + sizeof(float) * head * group : 0,
                                             .chosen = chosen.address,
                                             .pages = pages_.table_of(part.segment, PageKind::kContext).address,
                                             .keys = plane_of(keys[head]),
                                             .values = plane_of(averaged[head]),
                                             .chosen_stride = chosen.row_stride,
                                             .chosen_run = attention.chosen_run,
                                             .first_row = part.first_in_sequence,
                                             .heads = group,
                                             .size = attention.queries.size,
                                             .result_size = attention.out.size,
                                             .score_scale = attention.score_scale},
                     head > 0 ? Order::kBeside : part.order);
    });
  }
}

// A tentative segment needs no copy of its state: the kernels keep it in registers, and just do not write it back.
void GpuDevice::convolve(DeviceFloats values, const Taps& taps, StateFloats history) {
  const uint32_t channels = values.heads * values.size, count = taps.weights.columns;
  const PageRange range = range_of(history, size_t{channels} * (count - 1) * taps.dilation);
  if (!has({Shader::kConvolve}, {taps.weights}) || taps.by_lag || taps.adds_input || taps.added.size > 0 ||
      !pages_.holds(range))
    return CpuDevice::convolve(values, taps, history);
  journal({values}, [=, this] { convolve(values, taps, history); });
  pages_.to_gpu(range);
  for_parts([&](const Part& part) {
    stream_.launch(
        {Shader::kConvolve}, {divide_up(channels, shader::kNarrow), std::min(taps.dilation, part.count), 1},
        shader::Convolve{written(values.take_rows(part.first, part.count)), gpu_weights_.vector(taps.weights),
                         pages_.state_of(part.segment) + history.offset_bytes, count, channels, values.size,
                         part.first_in_sequence, part.count, taps.dilation, taps.then_silu, is_final(part)},
        part.order);
  });
}

void GpuDevice::apply_delta_rule(const DeltaRule& rule, StateFloats state) {
  using Arguments = shader::DeltaRule;
  const uint32_t size = rule.values.size, heads = rule.values.heads;
  const Kernel kernel{Shader::kDeltaRule, size};
  const PageRange range = range_of(state, size_t{heads} * size * size);
  if (!has(kernel, {rule.rates, rule.step_bias}) || !pages_.holds(range))
    return CpuDevice::apply_delta_rule(rule, state);
  CHECK(rule.queries.head_stride == rule.values.head_stride && rule.keys.head_stride == rule.values.head_stride);
  journal({rule.queries, rule.keys, rule.values, rule.steps, rule.strengths},
          [=, this] { apply_delta_rule(rule, state); });
  pages_.to_gpu(range);
  const uint32_t flags =
      (rule.grouped_heads ? Arguments::kGroupedHeads : 0) | (rule.logarithmic_rates ? Arguments::kLogarithmicRates : 0);
  for_parts([&](const Part& part) {
    const auto own = [&](const DeviceFloats& all) { return all.take_rows(part.first, part.count); };
    stream_.launch(kernel, {heads, 1, 1},
                   Arguments{.values = on_gpu(own(rule.values)),
                             .results = written(own(rule.out)),
                             .steps = on_gpu(own(rule.steps)),
                             .strengths = on_gpu(own(rule.strengths)),
                             .queries = on_gpu(own(rule.queries)).address,
                             .keys = on_gpu(own(rule.keys)).address,
                             .state = pages_.state_of(part.segment) + state.offset_bytes,
                             .rates = gpu_weights_.vector(rule.rates),
                             .biases = gpu_weights_.vector(rule.step_bias),
                             .rows = part.count,
                             .key_heads = rule.keys.heads,
                             .flags = flags | (is_final(part) ? Arguments::kFinal : 0),
                             .bound = rule.bound},
                   part.order);
  });
}

}  // namespace plimsoll
