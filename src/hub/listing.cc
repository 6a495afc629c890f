#include "hub/listing.h"

#include <simdjson.h>

#include "base/errors.h"
#include "formats/paths.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

namespace json = simdjson::ondemand;

constexpr uint64_t kSavedListingVersion = 1;
constexpr size_t kMostFiles = 1 << 17;
constexpr uint64_t kMostFileBytes = uint64_t{1} << 48;

Error unexpected_answer(const std::string& subject) {
  return failed("{}: the answer is not a model hub's; check HF_ENDPOINT and any proxy", subject);
}

simdjson::error_code parse(json::parser& parser, std::string& body, json::document& document) {
  body.reserve(body.size() + simdjson::SIMDJSON_PADDING);
  return parser.iterate(body.data(), body.size(), body.capacity()).get(document);
}

// Becomes a file name in the cache. For a gated model the hub sends asterisks.
std::string checked_hash(std::string_view hash, size_t digits) { return std::string(is_hex(hash, digits) ? hash : ""); }

simdjson::error_code add_entry(json::object& entry, Repository::Files& files) {
  std::string_view type;
  if (const auto code = entry["type"].get(type)) return code;
  if (type != "file") return simdjson::SUCCESS;

  RemoteFile file;
  std::string_view path;
  std::string_view hash;
  if (const auto code = entry["oid"].get(hash)) return code;
  if (const auto code = entry["size"].get(file.size)) return code;
  if (const auto code = entry["path"].get(path)) return code;
  if (file.size > kMostFileBytes) return simdjson::NUMBER_OUT_OF_RANGE;
  file.hash = checked_hash(hash, kSha1Digits);

  json::object large;
  const auto lfs_code = entry["lfs"].get(large);
  if (lfs_code == simdjson::SUCCESS) {
    if (const auto code = large["oid"].get(hash)) return code;
    file.hash = checked_hash(hash, kSha256Digits);
  } else if (lfs_code != simdjson::NO_SUCH_FIELD && lfs_code != simdjson::INCORRECT_TYPE) {
    return lfs_code;
  }
  if (is_contained_path(path)) files.emplace(path, std::move(file));
  return simdjson::SUCCESS;
}

}  // namespace

Result<std::string> parse_commit(std::string& body, const std::string& subject) {
  json::parser parser;
  json::document document;
  std::string_view commit;
  if (parse(parser, body, document) || document["sha"].get(commit) || !is_hex(commit, kSha1Digits)) {
    return unexpected_answer(subject);
  }
  return std::string(commit);
}

Status parse_tree_page(std::string& body, const std::string& subject, Repository::Files& files) {
  json::parser parser;
  json::document document;
  json::array entries;
  if (parse(parser, body, document) || document.get_array().get(entries)) return unexpected_answer(subject);
  for (auto element : entries) {
    json::object entry;
    if (element.get(entry) || add_entry(entry, files)) return unexpected_answer(subject);
    if (files.size() > kMostFiles) return bad_model("{}: holds over {} files", subject, kMostFiles);
  }
  return {};
}

std::string format_saved_listing(const Repository::Files& files) {
  simdjson::builder::string_builder text;
  text.append_raw(R"({"format_version": )" + std::to_string(kSavedListingVersion) + R"(, "files": {)");
  for (const char* separator = "\n"; const auto& [path, file] : files) {
    text.append_raw(std::string_view(std::exchange(separator, ",\n")));
    text.escape_and_append_with_quotes(path);
    text.append_raw(R"(: {"size": )" + std::to_string(file.size) + "}");
  }
  text.append_raw(std::string_view("}}\n"));
  std::string_view written;
  return text.view().get(written) ? "" : std::string(written);
}

std::optional<Repository::Files> parse_saved_listing(std::string& body) {
  json::parser parser;
  json::document document;
  uint64_t version = 0;
  json::object entries;
  if (parse(parser, body, document) || document["format_version"].get(version) || version != kSavedListingVersion ||
      document["files"].get(entries)) {
    return std::nullopt;
  }
  Repository::Files files;
  for (auto entry : entries) {
    std::string_view path;
    RemoteFile file;
    if (entry.unescaped_key().get(path) || entry.value()["size"].get(file.size)) return std::nullopt;
    if (is_contained_path(path)) files.emplace(path, std::move(file));
  }
  return files;
}

}  // namespace plimsoll
