// Looking up codebook entries. The result for a run of eight columns is one word: byte j holds the level number of
// column j, and above it that of column j + 4.
//
// Gather instructions lose to both ways here: byte permutes where vectors have 64 bytes, and plain loads elsewhere.
#if defined(PLIMSOLL_KERNELS_ENTRY_LOOKUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_ENTRY_LOOKUP_INL_H
#undef PLIMSOLL_KERNELS_ENTRY_LOOKUP_INL_H
#else
#define PLIMSOLL_KERNELS_ENTRY_LOOKUP_INL_H
#endif

#include <type_traits>
#include <utility>

#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// Four entry numbers in each lane, as their low bytes and their high bytes.
struct EntryNumbers {
  Words low, high;
};

HWY_INLINE Words select_bits(uint32_t mask, Words set, Words clear) {
  return hn::BitwiseIfThenElse(hn::Set(kI32, static_cast<int32_t>(mask)), set, clear);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

// The even or the odd columns of each entry, in the order 0, 2, 4, 6.
template <const auto& kBook, size_t kFirstColumn>
alignas(64) inline constexpr auto kEntryBytes = [] {
  std::array<uint8_t, kBook.entries.size()> bytes{};
  for (size_t entry = 0; entry < bytes.size(); ++entry) {
    for (size_t i = 0; i < kBook.kValues / 2; ++i) {
      bytes[entry] |= static_cast<uint8_t>(kBook.level_index(entry, 2 * i + kFirstColumn) << (kBook.kBits * i));
    }
  }
  return bytes;
}();

template <size_t kCount>
HWY_INLINE auto permuted(const uint8_t* table, const EntryNumbers& numbers) {
  const auto low = hn::BitCast(kU8, numbers.low), high = hn::BitCast(kU8, numbers.high);
  if constexpr (kCount == 64) {
    return hn::TableLookupLanes(hn::Load(kU8, table), hn::IndicesFromVec(kU8, hn::And(low, hn::Set(kU8, 63))));
  } else {
    constexpr size_t kHalf = kCount / 2;
    const auto upper = hn::TestBit(kHalf < 256 ? low : high, hn::Set(kU8, kHalf < 256 ? kHalf : kHalf / 256));
    return hn::IfThenElse(upper, permuted<kHalf>(table + kHalf, numbers), permuted<kHalf>(table, numbers));
  }
}

// Writes four runs, or two if an entry has only four values.
template <const auto& kBook>
HWY_INLINE void look_up_entries(EntryNumbers numbers, Words* runs) {
  if constexpr (kBook.kValues == 4)
    numbers = {pick_bytes<0, 2, 1, 3>(numbers.low), pick_bytes<0, 2, 1, 3>(numbers.high)};
  const Words even = hn::BitCast(kI32, permuted<kBook.entries.size()>(kEntryBytes<kBook, 0>.data(), numbers));
  const Words odd = hn::BitCast(kI32, permuted<kBook.entries.size()>(kEntryBytes<kBook, 1>.data(), numbers));
  // Whole entries, in 16 bits each: the first and third, then the second and fourth.
  const Words pairs[2] = {select_bits(0x00FF00FF, even, hn::ShiftLeft<8>(odd)),
                          select_bits(0x00FF00FF, shift_right<8>(even), odd)};
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < 2; ++i) {
    const Words pair = pairs[i];
    if constexpr (kBook.kValues == 4) {
      runs[i] = select_bits(0x0000F0F0, shift_right<12>(pair), select_bits(0x0F0F0000, hn::ShiftLeft<12>(pair), pair));
    } else {
      const Words fields = hn::Set(kI32, 0x33333333);
      runs[i] = hn::And(select_bits(0xFFFF, pair, hn::ShiftLeft<14>(pair)), fields);
      runs[2 + i] = hn::And(select_bits(0xFFFF, shift_right<16>(pair), shift_right<2>(pair)), fields);
    }
  }
}

// Four runs, from 16-bit entry numbers.
template <const auto& kBook>
HWY_INLINE void look_up_entry_pairs(Words front, Words back, Words* runs) {
  const Words low = select_bits(0x00FF00FF, front, hn::ShiftLeft<8>(back)),
              high = select_bits(0x00FF00FF, shift_right<8>(front), back);
  look_up_entries<kBook>({low, high}, runs);
  std::swap(runs[1], runs[2]);
}

#else

template <const auto& kBook>
inline constexpr auto kEntryWords = [] {
  std::array<int32_t, kBook.entries.size()> words{};
  for (size_t entry = 0; entry < words.size(); ++entry) {
    for (size_t i = 0; i < kBook.kValues; ++i) {
      words[entry] |= static_cast<int32_t>(kBook.level_index(entry, i) << (i % 4 * 8 + i / 4 * 4));
    }
  }
  return words;
}();

// Or the compiler replaces each load of an element by a slower extraction from the vector.
template <class Array>
HWY_INLINE void keep_in_memory(Array& array) {
  asm("" : "+m"(array));
}

// Lane r is word_of(r). Broadcasts are plain loads and blends run on any port, which inserts do not.
template <class WordOf, class Tag = hn::ScalableTag<int32_t> >
HWY_INLINE hn::Vec<Tag> word_for_each_row(WordOf word_of, Tag tag = {}, size_t first = 0) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    const hn::Half<Tag> half;
    return hn::Combine(tag, word_for_each_row(word_of, half, 8), word_for_each_row(word_of, half, 0));
  } else {
    const hn::Repartition<int64_t, Tag> wide;
    const auto two = [&](size_t row) HWY_ATTR {
      return hn::BitCast(wide, hn::OddEven(hn::Set(tag, word_of(first + row + 1)), hn::Set(tag, word_of(first + row))));
    };
    const auto lower = hn::BitCast(tag, hn::OddEven(two(2), two(0)));
    if constexpr (kLanes == 4) return lower;
    return hn::ConcatUpperLower(tag, hn::BitCast(tag, hn::OddEven(two(6), two(4))), lower);
  }
}

// Writes four runs, or two if an entry has only four values.
template <const auto& kBook>
HWY_INLINE void look_up_entries(EntryNumbers numbers, Words* runs) {
  constexpr bool kOneByte = kBook.entries.size() == 256;
  HWY_ALIGN std::conditional_t<kOneByte, uint8_t, uint16_t> stored[4 * kLanes];
  const auto low = hn::BitCast(kU8, numbers.low), high = hn::BitCast(kU8, numbers.high);
  if constexpr (kOneByte) {
    hn::Store(low, kU8, stored);
  } else {
    hn::StoreInterleaved2(low, high, kU8, reinterpret_cast<uint8_t*>(stored));
  }
  keep_in_memory(stored);

  Words entries[4];
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    entries[i] = word_for_each_row([&](size_t row) { return kEntryWords<kBook>[stored[4 * row + i]]; });
  }
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < kBook.kValues / 2; ++i) {
    runs[i] = kBook.kValues == 8 ? entries[i] : hn::Or(entries[2 * i], hn::ShiftLeft<4>(entries[2 * i + 1]));
  }
}

// Four runs, from 16-bit entry numbers.
template <const auto& kBook>
HWY_INLINE void look_up_entry_pairs(Words front, Words back, Words* runs) {
  HWY_ALIGN int16_t stored[2][2 * kLanes];
  hn::Store(hn::BitCast(kI16, front), kI16, stored[0]);
  hn::Store(hn::BitCast(kI16, back), kI16, stored[1]);
  keep_in_memory(stored);
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    runs[i] = word_for_each_row([&](size_t row) { return kEntryWords<kBook>[stored[i / 2][2 * row + i % 2]]; });
  }
}

#endif

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
