// The operations on a sequence's context.
#include <algorithm>
#include <array>

#include "base/profile.h"
#include "compute/cpu/cpu_device.h"

namespace plimsoll {
namespace {

std::byte* page_of(const RowPlace& place) { return place.context->pages()[place.row / kPageRows]; }

std::span<std::byte* const> pages_with(const KeyRows& keys, const RowPlace& place) {
  return keys.in_window_pages ? place.context->window_pages() : place.context->pages();
}

}  // namespace

void CpuDevice::store(const KvHeads& context, DeviceFloats keys, DeviceFloats values) {
  CHECK(context.window == 0);
  reach(range_of(context));
  store_rows(context, keys, values, 0, rows_);
}

void CpuDevice::store_rows(const KvHeads& context, DeviceFloats keys, DeviceFloats values, uint32_t first,
                           uint32_t count) {
  CHECK(keys.heads == context.count && keys.size == context.first.head_size);
  const HostRows key_rows = host(keys), value_rows = host(values);
  pool_.for_each(count, [&](uint32_t index) {
    const uint32_t row = first + index;
    const RowPlace& place = places_[row];
    std::byte* page = context.window > 0 ? place.context->window_page(place.row / kPageRows) : page_of(place);
    for (uint32_t head = 0; head < context.count; ++head) {
      store_key_and_value(context[head], page, place.row % kPageRows, key_rows.at(row, head), value_rows.at(row, head));
    }
  });
}

void CpuDevice::store(const KeyRows& context, DeviceFloats rotated, DeviceFloats plain) {
  CHECK(rotated.size == context.rotated && plain.size == context.plain);
  reach(range_of(context));
  const HostRows rotated_rows = host(rotated), plain_rows = host(plain);
  for_rows(plain, [&](uint32_t row) {
    const RowPlace& place = places_[row];
    // An unfinished run is stored as far as it has come, so that a saved page holds nothing stale.
    if ((place.row + 1) % context.tokens_per_slot() != 0 && place.row + 1 != place.context->rows()) return;
    store_key_row(context, page_of(place), place.row % kPageRows, rotated_rows[row], plain_rows[row]);
  });
}

void CpuDevice::attend(const KvHeads& context, const Attention& attention) {
  const Profile::Scope scope(Activity::kAttention);
  reach(range_of(context));
  reach_all(attention.queries, attention.out, attention.token_sinks, attention.distance_bias.coefficients);
  const uint32_t group = attention.queries.heads / context.count;
  // More rows at once would reuse a window page that the first of them still see.
  const uint32_t most_rows = context.window > 0 ? kPageRows : rows_;
  for (uint32_t first_row = 0; first_row < rows_; first_row += most_rows) {
    const uint32_t rows = std::min(most_rows, rows_ - first_row);
    store_rows(context, attention.keys, attention.values, first_row, rows);
    // Each KV head has rows * group queries. Tasks take fewer of them when there would be too few for the threads.
    const uint32_t first = first_row * group, queries = rows * group;
    const uint32_t per_task = std::clamp(divide_up(queries * context.count, pool_.threads()), 1U, kAttendMostQueries);
    const uint32_t tasks_per_head = divide_up(queries, per_task);
    pool_.for_each(context.count * tasks_per_head, [&](uint32_t task) {
      const uint32_t begin = task % tasks_per_head * per_task;
      attend_range(context, attention, task / tasks_per_head, first + begin,
                   first + std::min(queries, begin + per_task));
    });
  }
  disk_.poll();
}

void CpuDevice::attend_range(const KvHeads& context, const Attention& attention, uint32_t kv_head, uint32_t begin,
                             uint32_t end) {
  const uint32_t group = attention.queries.heads / context.count;
  const HostRows values = host(attention.queries), out = host(attention.out);
  const float* sinks = weights_.floats(attention.sinks);
  const auto& [coefficients, stored_table] = attention.distance_bias;
  const DistanceTable table{weights_.floats(stored_table), coefficients.size,
                            stored_table.transposed ? stored_table.rows : stored_table.columns};
  std::array<Query, kAttendMostQueries> queries{};
  size_t count = 0;
  for (uint32_t i = begin; i < end; ++i) {
    const uint32_t row = i / group, head = kv_head * group + i % group;
    const RowPlace& place = places_[row];
    Query& query = queries[count++];
    query = {values.at(row, head), out.at(row, head), place.position, place.row + 1};
    if (attention.bidirectional) query = {query.values, query.out, kNoPosition - 1, place.context->rows()};
    if (sinks != nullptr) query.sink = sinks[head];
    if (attention.token_sinks.size > 0) query.sink = host(attention.token_sinks)[row][head];
    if (table.values != nullptr) {
      query.table = &table;
      query.coefficients = host(coefficients).at(row, head);
    }
    if (i + 1 < end && places_[(i + 1) / group].context == place.context) continue;
    if (context.window > 0) {
      attend_in_window(context[kv_head], place.context->window_pages(), context.window, attention.score_scale,
                       std::span(queries).first(count));
    } else {
      plimsoll::attend(context[kv_head], place.context->pages(), attention.score_scale,
                       std::span(queries).first(count));
    }
    count = 0;
  }
}

void CpuDevice::attend(std::span<const KeyRows> keys, std::span<const KeyRows> values, const RowAttention& attention) {
  const Profile::Scope scope(Activity::kAttention);
  for (const std::span<const KeyRows> kind : {keys, values}) {
    for (const KeyRows& rows : kind) reach(range_of(rows));
  }
  reach_all(attention.queries, attention.out, attention.chosen);
  const auto kv_heads = static_cast<uint32_t>(keys.size());
  const uint32_t group = attention.queries.heads / kv_heads, tasks_per_group = divide_up(group, kLatentHeads);
  pool_.for_each(rows_ * kv_heads * tasks_per_group, [&](uint32_t task) {
    const uint32_t within = task % tasks_per_group * kLatentHeads, kv_head = task / tasks_per_group % kv_heads;
    const uint32_t row = task / tasks_per_group / kv_heads;
    SeenRows seen = seen_by(row, keys[kv_head], attention);
    if (!values.empty()) seen.values = &values[kv_head];
    attend_heads({&seen, 1}, attention, row, kv_head * group + within, std::min(kLatentHeads, group - within));
  });
  disk_.poll();
}

void CpuDevice::attend(const KeyRows& window, DeviceFloats rows, const KeyRows* pooled, const RowAttention& attention) {
  const Profile::Scope scope(Activity::kAttention);
  CHECK(window.window > 0 && window.rotated == 0 && rows.size == window.plain);
  reach(range_of(window));
  if (pooled != nullptr) reach(range_of(*pooled));
  reach_all(attention.queries, attention.out, attention.chosen);
  const HostRows stored = host(rows);
  const uint32_t heads = attention.queries.heads, tasks_per_row = divide_up(heads, kLatentHeads);
  // More rows at once would reuse a window page that the first of them still see.
  for (uint32_t first = 0; first < rows_; first += kPageRows) {
    const uint32_t count = std::min(kPageRows, rows_ - first);
    for (uint32_t row = first; row < first + count; ++row) {
      const RowPlace& place = places_[row];
      const std::span<std::byte* const> pages = pages_with(window, place);
      store_key_row(window, pages[place.row / kPageRows % pages.size()], place.row % kPageRows, stored[row],
                    stored[row]);
    }
    pool_.for_each(count * tasks_per_row, [&](uint32_t task) {
      const uint32_t row = first + task / tasks_per_row, head = task % tasks_per_row * kLatentHeads;
      const std::array kinds{seen_by(row, window, attention),
                             seen_by(row, pooled != nullptr ? *pooled : window, attention)};
      attend_heads(std::span(kinds).first(pooled != nullptr ? 2 : 1), attention, row, head,
                   std::min(kLatentHeads, heads - head));
    });
  }
  disk_.poll();
}

SeenRows CpuDevice::seen_by(uint32_t row, const KeyRows& keys, const RowAttention& attention) {
  const RowPlace& place = places_[row];
  return {.keys = keys,
          .pages = pages_with(keys, place),
          .position = place.position,
          .rows = place.row + 1,
          .chosen = attention.chosen.size > 0 ? host(attention.chosen)[row] : std::span<uint32_t>(),
          .chosen_run = attention.chosen_run};
}

void CpuDevice::attend_heads(std::span<const SeenRows> kinds, const RowAttention& attention, uint32_t row,
                             uint32_t first_head, uint32_t heads) {
  const HostRows queries = host(attention.queries), out = host(attention.out);
  const float* sinks = weights_.floats(attention.sinks);
  attend_latent(kinds, attention.score_scale,
                {.heads = heads,
                 .values = queries.at(row, first_head),
                 .size = attention.queries.size,
                 .stride = queries.head_stride,
                 .out = out.at(row, first_head),
                 .out_size = attention.out.size,
                 .out_stride = out.head_stride,
                 .sinks = sinks != nullptr ? sinks + first_head : nullptr});
}

void CpuDevice::choose_rows(const KeyRows& context, DeviceFloats queries, DeviceFloats weights, DeviceIndices chosen) {
  const Profile::Scope scope(Activity::kAttention);
  reach(range_of(context));
  const IndexerQueries asked{host(queries), weights.size > 0 ? host(weights) : HostRows{}, queries.heads};
  scratch_.selector.select(pool_, context, {places_, rows_}, asked, host(chosen));
  disk_.poll();
}

}  // namespace plimsoll
