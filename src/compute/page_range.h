#pragma once

#include <array>

#include "compute/operands.h"
#include "store/pages.h"

namespace plimsoll {

enum class PageKind : uint8_t { kContext, kWindow, kState };
inline constexpr std::array kPageKinds{PageKind::kContext, PageKind::kWindow, PageKind::kState};

// The bytes that an operation reaches in each page of a kind, counted from its header.
struct PageRange {
  PageKind kind;
  size_t begin, size;
};

inline PageRange range_of(const KvHeads& heads) {
  return {heads.window > 0 ? PageKind::kWindow : PageKind::kContext, heads.first.offset,
          heads.first.bytes() * heads.count};
}

inline PageRange range_of(const KeyRows& rows) {
  return {rows.in_window_pages ? PageKind::kWindow : PageKind::kContext, rows.offset, rows.bytes()};
}

inline PageRange range_of(StateFloats state, size_t floats) {
  return {PageKind::kState, sizeof(PageHeader) + state.offset_bytes, floats * sizeof(float)};
}

}  // namespace plimsoll
