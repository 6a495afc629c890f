// A page's contents as planes, for the code that moves, saves or counts rows without knowing what they mean.
#pragma once

#include <vector>

#include "model/page_layout.h"
#include "store/digest.h"
#include "store/pages.h"

namespace plimsoll {

struct RowPlane : Plane {
  RowKind kind = RowKind::kKeys;
};

inline constexpr Plane kPositionPlane{offsetof(PageHeader, positions), 1, sizeof(int32_t)};
inline constexpr Plane kTokenPlane{offsetof(PageHeader, tokens), 1, sizeof(Token)};

// Everything that a context page stores for a row, but for its token and position.
std::vector<RowPlane> planes_of(const ModelSpec& spec, const PageLayout& layout);

// Differs between any two layouts.
Digest digest_of(std::span<const RowPlane> planes);

}  // namespace plimsoll
