#pragma once

#include "formats/catalogue.h"
#include "store/digest.h"

namespace plimsoll {

// Changes whenever a weight or a setting does, and costs a few small reads. It covers each file's size, inode, times of
// modification and of change (which no program can set back) and samples of its contents, so a copy is another model.
Result<Digest> identify_model(const Catalogue& catalogue);

}  // namespace plimsoll
