#include "formats/text_file.h"

#include "base/errors.h"
#include "formats/source.h"

namespace plimsoll {

Status check_start_of_text(std::string_view first_bytes, const std::string& path) {
  if (first_bytes.empty()) return bad_model("{}: the file is empty; download or save it again", path);
  if (first_bytes.starts_with("\xFF\xFE") || first_bytes.starts_with("\xFE\xFF")) {
    return bad_model("{}: the file is in UTF-16; save it as UTF-8", path);
  }
  return refuse_lfs_pointer(first_bytes, path);
}

}  // namespace plimsoll
