// Saving and loading a sequence, straight from and to its pages. docs/stored-formats.md describes the format.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <istream>
#include <ostream>

#include "engine/engine_parts.h"
#include "engine/model_files.h"
#include "kernels/recurrence.h"
#include "model/planes.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr std::array<char, 8> kMagic{'P', 'L', 'I', 'M', 'S', 'E', 'Q', 'S'};
// Version 1 names the model by its files' identity, and has the draft layer's rows if that was loaded.
constexpr uint32_t kVersion = 2, kOldestVersion = 1;

struct StateHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t rows = 0;
  KvTypes types;
  std::array<uint8_t, 6> zeros{};
  Digest model, layout;
  Digest checksum;

  Digest expected_checksum() const { return Digest().then(magic, version, rows, types, zeros, model, layout); }
};

template <class T>
std::span<std::byte> bytes_of(T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  return std::as_writable_bytes(std::span(&value, 1));
}

void put(std::ostream& out, std::span<const std::byte> bytes) {
  out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void get(std::istream& in, std::span<std::byte> bytes) {
  in.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
}

struct SavedLayout {
  std::vector<RowPlane> planes;
  Digest digest;
  uint32_t delta_strip = kDeltaHeadStep;
};

// Some saved sequences name an instruction set, whose vectors set the width of a delta rule's strips.
struct NamedOrder {
  std::string_view instruction_set;
  uint32_t delta_strip;
};
constexpr auto kNamedOrders =
    std::to_array<NamedOrder>({{"AVX3_DL", 32}, {"AVX2", 16}, {"SSE2", 8}, {"NEON_WITHOUT_AES", 8}, {"NEON_BF16", 8}});

// In a saved sequence, each sublayer's recurrent state is followed by its window as a ring of tiles. A tile is the
// sublayer's part of a window page.
struct SavedState {
  size_t block_offset, block_bytes;
  size_t tile_offset, tile_bytes, tiles;
};

std::vector<SavedState> saved_states(const ModelSpec& spec, const PageLayout& layout) {
  std::vector<SavedState> states;
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    const SublayerContext& context = layout.of(index);
    const size_t end =
        index + 1 < spec.sublayer_count() ? layout.of(index + 1).state.offset_bytes : layout.state_bytes().count();
    SavedState& state = states.emplace_back(SavedState{context.state.offset_bytes, end - context.state.offset_bytes});
    if (context.window.tokens == 0) continue;
    state.tile_offset = context.window.offset;
    state.tile_bytes = context.window.bytes;
    state.tiles = pages_in_window(context.window.tokens);
  }
  return states;
}

SavedLayout layout_of(const ModelSpec& spec, KvTypes types) {
  const PageLayout layout(spec, types);
  SavedLayout saved{planes_of(spec, layout)};
  saved.digest = digest_of(saved.planes);
  Bytes state_bytes;
  for (const SavedState& state : saved_states(spec, layout)) {
    state_bytes += Bytes(state.block_bytes) + Bytes(state.tile_bytes) * state.tiles;
  }
  if (state_bytes > Bytes()) saved.digest = saved.digest.then(state_bytes);
  return saved;
}

void reorder_delta_states(const Runner& runner, std::byte* state_block, uint32_t saved_strip) {
  for (uint32_t index = 0; index < runner.spec().sublayer_count(); ++index) {
    const Needs& needs = runner.spec().sublayer(index).block.needs();
    const size_t size = needs.delta_size;
    for (size_t head = 0; head < needs.delta_heads; ++head) {
      float* matrix =
          reinterpret_cast<float*>(state_block + runner.layout().of(index).state.offset_bytes) + head * size * size;
      const std::vector<float> saved(matrix, matrix + size * size);
      for (size_t i = 0; i < saved.size(); ++i) {
        matrix[place_in_strips(size, kDeltaHeadStep, i / size, i % size)] =
            saved[place_in_strips(size, saved_strip, i / size, i % size)];
      }
    }
  }
}

// Only requests draft, so a sequence has no use for the draft layer's rows, which come last in a page.
SavedLayout trunk_layout(const Runner& runner) {
  return layout_of(runner.model().parts().spec, runner.plan().options.kv_types);
}

Result<Digest> model_digest(const Engine::Parts& engine, uint32_t version) {
  if (version == 1) return engine.model_identity;
  const Model::Parts& model = engine.runner->model().parts();
  TRY_ASSIGN(const Digest contents, model.files->fingerprint(model.catalogue));
  return with_arithmetic(contents, model.spec, engine.runner->plan());
}

// Passes the bytes of a page's first rows to `transfer`, and adds them to the checksum. The other rows may be another
// sequence's.
Digest transfer_page(std::span<const RowPlane> planes, std::byte* page, uint32_t rows, Digest checksum,
                     FunctionRef<void(std::span<std::byte>)> transfer) {
  const auto transfer_plane = [&](const Plane& plane) {
    const bool whole = rows == kPageRows;
    for (uint32_t line = 0; line < (whole ? 1 : plane.lines); ++line) {
      const std::span<std::byte> bytes(page + plane.at(line, 0), whole ? plane.bytes() : size_t{rows} * plane.width);
      transfer(bytes);
      checksum = checksum.then_bytes(bytes);
    }
  };
  transfer_plane(kPositionPlane);
  transfer_plane(kTokenPlane);
  std::ranges::for_each(planes, transfer_plane);
  return checksum;
}

// The same, for planes that the page does not keep.
Digest skip_planes(std::span<const RowPlane> planes, uint32_t rows, Digest checksum, std::istream& in) {
  for (const Plane& plane : planes) {
    const bool whole = rows == kPageRows;
    std::vector<std::byte> bytes(whole ? plane.bytes() : size_t{rows} * plane.width);
    for (uint32_t line = 0; line < (whole ? 1 : plane.lines); ++line) {
      get(in, bytes);
      checksum = checksum.then_bytes(bytes);
    }
  }
  return checksum;
}

bool has_saved_state(const PageTable& context, const Runner& runner) {
  return context.rows() > 0 && runner.memory().pages().stateful();
}

// The same, for the state. Tiles that a short sequence has not reached are zeros.
Digest transfer_state(const PageTable& context, const Runner& runner, Digest checksum,
                      FunctionRef<void(std::span<std::byte>)> transfer) {
  struct Piece {
    std::byte* memory;  // null for zeros
    size_t bytes;
  };
  std::vector<Piece> pieces;
  const size_t last = context.pages().size() - 1;
  for (const SavedState& state : saved_states(runner.spec(), runner.layout())) {
    if (state.block_bytes > 0) pieces.push_back({context.recurrent_state() + state.block_offset, state.block_bytes});
    const size_t reached = std::min(state.tiles, last + 1);
    for (size_t tile = 0; tile < reached; ++tile) {
      pieces.push_back({context.window_page(last - (last - tile) % state.tiles) + state.tile_offset, state.tile_bytes});
    }
    if (reached < state.tiles) pieces.push_back({nullptr, state.tile_bytes * (state.tiles - reached)});
  }
  std::array<std::byte, 4096> zeros{};
  auto piece = pieces.begin();
  return checksum.then_parts([&]() -> std::span<const std::byte> {
    if (piece == pieces.end()) return {};
    const std::span<std::byte> part = piece->memory != nullptr
                                          ? std::span(piece->memory, piece->bytes)
                                          : std::span(zeros).first(std::min(zeros.size(), piece->bytes));
    if ((piece->bytes -= part.size()) == 0) ++piece;
    transfer(part);
    return part;
  });
}

const char* name_of(KvType type) { return type == KvType::kF16 ? "f16" : type == KvType::kF32 ? "f32" : "q8_0"; }

Error unusable(std::string_view cause) { return bad_usage("the saved sequence {}; feed its tokens again", cause); }

// The planes that it gives are those that follow the trunk's in each saved page.
Result<SavedLayout> check_header(const StateHeader& header, const Engine::Parts& engine) {
  if (header.magic != kMagic)
    return bad_usage("this is no saved sequence; only what Sequence::save() wrote can be loaded");
  if (header.version < kOldestVersion || header.version > kVersion) {
    return bad_usage(
        "the saved sequence has format version {}, and this Plimsoll reads {} to {}; feed its tokens again",
        header.version, kOldestVersion, kVersion);
  }
  if (header.checksum != header.expected_checksum()) return unusable("is damaged or cut short");
  TRY_ASSIGN(const Digest model, model_digest(engine, header.version));
  if (const auto& long_rope = engine.runner->spec().long_rope; header.model != model && long_rope) {
    return unusable(fmt::format(
        "is from another model, or from a context on the other side of {} tokens, where this model's rotation changes",
        long_rope->short_context));
  }
  if (header.model != model) return unusable("is from another model, or the model's files have changed since");
  const KvTypes types = engine.runner->plan().options.kv_types;
  if (header.types.keys != types.keys || header.types.values != types.values) {
    return bad_usage("the saved sequence needs {} {},{}, and this engine has {},{}", name_of(Setting::kKvTypes),
                     name_of(header.types.keys), name_of(header.types.values), name_of(types.keys),
                     name_of(types.values));
  }
  const ModelSpec& spec = engine.runner->model().parts().spec;
  const SavedLayout trunk = trunk_layout(*engine.runner);
  SavedLayout saved = header.layout != trunk.digest && spec.draft ? layout_of(with_draft_layer(spec), types) : trunk;
  if (header.layout != saved.digest) {
    const auto order = std::ranges::find(kNamedOrders, header.layout, [&](const NamedOrder& each) {
      return saved.digest.then_bytes(std::as_bytes(std::span(each.instruction_set)));
    });
    if (order == kNamedOrders.end()) return unusable("has another layout of its pages");
    saved.delta_strip = order->delta_strip;
  }
  if (header.rows > engine.runner->context()) {
    return does_not_fit("the saved sequence has {} tokens, and the context is {}; raise {}", header.rows,
                        engine.runner->context(), name_of(Setting::kContext));
  }
  saved.planes.erase(saved.planes.begin(), saved.planes.begin() + std::ssize(trunk.planes));
  return saved;
}

}  // namespace

Status Sequence::save(std::ostream& out) const {
  const PageTable& context = parts_->context;
  const Runner& runner = *parts_->engine.runner;
  TRY(context.fetch());
  const SavedLayout saved = trunk_layout(runner);
  TRY_ASSIGN(const Digest model, model_digest(parts_->engine, kVersion));
  StateHeader header{
      .rows = context.rows(), .types = runner.plan().options.kv_types, .model = model, .layout = saved.digest};
  header.checksum = header.expected_checksum();
  put(out, bytes_of(header));
  Digest checksum = header.checksum;
  for (uint32_t row = 0; row < context.rows() && out; row += kPageRows) {
    checksum = transfer_page(saved.planes, context.pages()[row / kPageRows], std::min(kPageRows, context.rows() - row),
                             checksum, [&](std::span<std::byte> bytes) { put(out, bytes); });
    put(out, bytes_of(checksum));
  }
  if (has_saved_state(context, runner)) {
    checksum = transfer_state(context, runner, checksum, [&](std::span<std::byte> bytes) { put(out, bytes); });
    put(out, bytes_of(checksum));
  }
  if (!out.flush()) return failed("the sequence could not be written; check that its stream is open and has room");
  return {};
}

Status Sequence::load(std::istream& in) {
  Engine::Parts& engine = parts_->engine;
  StateHeader header{.magic = {}};
  get(in, bytes_of(header));
  TRY_ASSIGN(const SavedLayout saved, check_header(header, engine));
  const std::vector<RowPlane> planes = trunk_layout(*engine.runner).planes;
  PageTable context(engine.runner->memory().pages(), Holder::kCaller);
  if (header.rows > 0) TRY(make_room_for_caller(engine, context.pages_to_append(header.rows)));

  Digest checksum = header.checksum;
  while (context.rows() < header.rows) {
    constexpr std::array<Token, kPageRows> kBlanks{};
    const uint32_t rows = std::min(kPageRows, header.rows - context.rows());
    TRY(context.append(std::span(kBlanks).first(rows), 0));
    std::byte* page = context.pages().back();
    checksum = transfer_page(planes, page, rows, checksum, [&](std::span<std::byte> bytes) { get(in, bytes); });
    checksum = skip_planes(saved.planes, rows, checksum, in);
    Digest stored;
    get(in, bytes_of(stored));
    // Feeding goes on past kLastPosition, so this leaves a margin on both sides.
    const auto is_position = [](int32_t position) { return position >= 0 && position <= kLastPosition / 2 * 3; };
    if (!in || stored != checksum || !std::all_of(page_positions(page), page_positions(page) + rows, is_position) ||
        !engine.runner->check_tokens(std::span(header_of(page).tokens).first(rows)).ok()) {
      return unusable("is damaged or cut short");
    }
  }
  if (has_saved_state(context, *engine.runner)) {
    checksum = transfer_state(context, *engine.runner, checksum, [&](std::span<std::byte> bytes) { get(in, bytes); });
    Digest stored;
    get(in, bytes_of(stored));
    if (!in || stored != checksum) return unusable("is damaged or cut short");
    if (saved.delta_strip != kDeltaHeadStep)
      reorder_delta_states(*engine.runner, context.recurrent_state(), saved.delta_strip);
  }
  parts_->context = std::move(context);
  parts_->find_next_position();
  return {};
}

}  // namespace plimsoll
