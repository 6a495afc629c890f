#include "store/disk_cache_entry.h"

#include <algorithm>
#include <charconv>

#include "io/disk.h"

namespace plimsoll {
namespace {

constexpr std::array<char, 8> kMagic{'P', 'L', 'I', 'M', 'P', 'R', 'F', 'X'};
constexpr std::string_view kDigits = "0123456789abcdef";

struct alignas(kDiskAlignment) EntryHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kCacheEntryVersion;
  uint32_t rows = 0;
  Digest checksum;  // of the key and the body
  std::array<Token, kPageRows> tokens{};
  std::array<std::byte, kDiskAlignment - 32 - sizeof(tokens)> zeros{};

  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(this, 1)); }
  bool valid() const { return magic == kMagic && version == kCacheEntryVersion && rows <= kPageRows; }
  std::vector<Token> own_tokens() const { return {tokens.begin(), tokens.begin() + rows}; }
};
static_assert(sizeof(EntryHeader) == kDiskAlignment);

// Passes the body through the buffer part by part, and gives its checksum, in which the first block is a piece of its
// own. `move` gets a part's offset in the body. Nothing if it returns false.
std::optional<Digest> pass_body(const EntryKey& key, Bytes size, std::span<std::byte> buffer,
                                FunctionRef<bool(size_t, std::span<std::byte>)> move) {
  size_t done = 0;
  bool moved = true;
  const auto next_part = [&] {
    const std::span<std::byte> part = buffer.first(std::min<size_t>(buffer.size(), size.count() - done));
    moved = moved && (part.empty() || move(done, part));
    done += part.size();
    return moved ? part : std::span<std::byte>();
  };
  std::span<std::byte> first = next_part();
  if (!moved) return std::nullopt;
  const Digest start = key.hash().then_bytes(first.first(kDiskAlignment));
  first = first.subspan(kDiskAlignment);
  const Digest checksum = start.then_parts([&] { return first.empty() ? next_part() : std::exchange(first, {}); });
  return moved ? std::optional(checksum) : std::nullopt;
}

// Where the lent memory overlaps a part, as offsets in the part.
std::pair<size_t, size_t> overlap(const EntryBody& body, size_t offset, size_t size) {
  return {std::clamp(body.begin, offset, offset + size) - offset, std::clamp(body.end, offset, offset + size) - offset};
}

}  // namespace

std::string hexadecimal(Digest digest) {
  std::string text;
  for (const uint64_t word : {digest.high, digest.low}) {
    for (int shift = 60; shift >= 0; shift -= 4) text += kDigits[(word >> shift) & 15];
  }
  return text;
}

Bytes entry_bytes(Bytes body) { return Bytes(sizeof(EntryHeader)) + body; }

std::string EntryKey::name() const {
  std::string name = hexadecimal(parent) + hexadecimal(hash());
  for (const Token token : tokens) name += kDigits[(static_cast<uint32_t>(token) * 0x9E3779B1U) >> 28];
  return name;
}

std::optional<EntryKey> read_key(const DiskCacheFolder& folder, const std::string& name) {
  EntryHeader header;
  if (!folder.has(name) || !folder.open_entry(name).read(0, header.bytes()) || !header.valid()) return std::nullopt;
  EntryKey key{.tokens = header.own_tokens()};
  std::from_chars(name.data(), name.data() + 16, key.parent.high, 16);
  std::from_chars(name.data() + 16, name.data() + 32, key.parent.low, 16);
  return key.name() == name ? std::optional(std::move(key)) : std::nullopt;
}

bool read_entry(const DiskCacheFolder& folder, const EntryKey& key, EntryBody body, CacheTask& task,
                std::span<std::byte> buffer) {
  const std::string name = key.name();
  const std::optional<DiskCacheFolder::Facts> facts = folder.facts(name);
  if (!facts) return false;
  UncachedFile file = folder.open_entry(name);
  if (!file.valid()) return false;
  const auto move = [&](size_t offset, std::span<std::byte> part) {
    const auto [begin, end] = overlap(body, offset, part.size());
    return file.read(sizeof(EntryHeader) + offset, part) &&
           (begin == end || task.copy(body.memory + offset + begin, part.data() + begin, end - begin));
  };
  EntryHeader header;
  const bool valid = facts->size == entry_bytes(body.size) && file.read(0, header.bytes()) && header.valid() &&
                     header.own_tokens() == key.tokens && pass_body(key, body.size, buffer, move) == header.checksum;
  if (!valid && !task.abandoned()) folder.remove(name);
  return valid;
}

Status write_entry(const DiskCacheFolder& folder, const EntryKey& key, EntryBody body, DiskCacheFolder::Time time,
                   CacheTask& task, std::span<std::byte> buffer) {
  return folder.write(key.name(), entry_bytes(body.size), time, [&](UncachedFile& file) {
    const auto move = [&](size_t offset, std::span<std::byte> part) {
      const auto [begin, end] = overlap(body, offset, part.size());
      std::ranges::fill(part.first(begin), std::byte());
      std::ranges::fill(part.subspan(end), std::byte());
      return task.copy(part.data() + begin, body.memory + offset + begin, end - begin) &&
             file.write(sizeof(EntryHeader) + offset, part);
    };
    const std::optional<Digest> checksum = pass_body(key, body.size, buffer, move);
    if (!checksum) return false;
    EntryHeader header{.rows = static_cast<uint32_t>(key.tokens.size()), .checksum = *checksum};
    std::ranges::copy(key.tokens, header.tokens.begin());
    return file.write(0, header.bytes());
  });
}

}  // namespace plimsoll
