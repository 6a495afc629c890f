#include "engine/model_identity.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/errors.h"
#include "base/system.h"

namespace plimsoll {
namespace {

constexpr size_t kSamplesPerModel = 32, kLeastSamplesPerFile = 2, kSampleBytes = 4096;

Result<Digest> add_file(Digest digest, const Source& source, const std::string& path, size_t samples) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return bad_model("cannot open {}: {}", path, describe_errno(errno));
  digest = digest.then(facts.st_size, facts.st_ino, modified_at(facts), changed_at(facts));

  const auto size = static_cast<size_t>(facts.st_size);
  std::vector<std::byte> sample(std::min(size, kSampleBytes));
  for (size_t i = 0; i < samples; ++i) {
    TRY(source.read(path, (size - sample.size()) / (samples - 1) * i, sample));
    digest = digest.then_bytes(sample);
  }
  return digest;
}

}  // namespace

Result<Digest> identify_model(const Catalogue& catalogue) {
  std::vector<std::string> paths = catalogue.files;
  if (catalogue.container != Container::kGguf) paths.push_back(catalogue.path + "/config.json");
  const size_t samples = std::max(kLeastSamplesPerFile, kSamplesPerModel / paths.size());
  Digest digest;
  for (const std::string& path : paths) {
    TRY_ASSIGN(digest, add_file(digest, *catalogue.source, path, samples));
  }
  return digest;
}

}  // namespace plimsoll
