#include "engine/model_files.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/errors.h"
#include "base/system.h"
#include "base/write_watch.h"
#include "engine/model_parts.h"

namespace plimsoll {
namespace {

constexpr uint64_t kSamplesPerModel = 32, kLeastSamplesPerFile = 2, kSampleBytes = 4096;
constexpr uint64_t kFingerprintBytes = 64 << 20, kPieceBytes = 64 << 10;

bool operator==(const timespec& a, const timespec& b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

Error changed(std::string_view what) {
  return failed("{} has changed since the model was opened; restart once it is complete", what);
}

// Reads parts of an open file into a digest, and leaves nothing in the page cache.
struct Reader {
  const std::string& path;
  int file;

  Status read(uint64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
      const ssize_t count = pread(file, out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return failed("cannot read {}: {}", path, describe_errno(errno));
      if (count == 0) return bad_model("{}: truncated: nothing at byte {}; download it again", path, offset);
      drop_cached_pages(file, offset, static_cast<uint64_t>(count) + kMostUnaskedBytes);
      offset += static_cast<uint64_t>(count);
      out = out.subspan(static_cast<size_t>(count));
    }
    return {};
  }

  Result<Digest> add_all(Digest digest, uint64_t offset, uint64_t size) const {
    std::vector<std::byte> buffer(std::min(size, kPieceBytes));
    for (uint64_t done = 0; done < size; done += buffer.size()) {
      buffer.resize(std::min(size - done, kPieceBytes));
      TRY(read(offset + done, buffer));
      digest = digest.then_bytes(buffer);
    }
    return digest;
  }

  // From the middle of each of `samples` equal parts, or everything if that is no more.
  Result<Digest> add_spread(Digest digest, uint64_t offset, uint64_t size, uint64_t samples) const {
    const uint64_t part = size / samples;
    if (part <= kSampleBytes) return add_all(digest, offset, size);
    for (uint64_t i = 0; i < samples; ++i) {
      TRY_ASSIGN(digest, add_all(digest, offset + part * i + (part - kSampleBytes) / 2, kSampleBytes));
    }
    return digest;
  }
};

// The most samples that each tensor can have within the budget. Small tensors leave their share to the others.
uint64_t samples_per_tensor(const Catalogue& catalogue) {
  const auto cost = [&](uint64_t samples) {
    uint64_t total = 0;
    for (const TensorInfo& tensor : catalogue.tensors) total += std::min(tensor.size, samples * kSampleBytes);
    return total;
  };
  uint64_t samples = kFingerprintBytes / kSampleBytes;
  while (samples > 1 && cost(samples) > kFingerprintBytes) samples /= 2;
  return samples;
}

}  // namespace

std::shared_ptr<ModelFiles> watch_files(const Catalogue& catalogue) { return std::make_shared<ModelFiles>(catalogue); }

Status Model::check_unchanged() const { return parts_->files->check_unchanged(); }

ModelFiles::ModelFiles(const Catalogue& catalogue) {
  if (catalogue.source != local_files()) return;
  std::vector<std::string> paths = catalogue.files;
  if (catalogue.container != Container::kGguf) paths.push_back(catalogue.path + "/config.json");
  files_.reserve(paths.size());
  bool in_memory = false;
  for (const std::string& path : paths) {
    File& file = files_.emplace_back(path, Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
    struct stat facts{};
    if (!file.descriptor.valid() || fstat(file.descriptor.number(), &facts) != 0) {
      state_ = failed("cannot open {}: {}", path, describe_errno(errno));
      return;
    }
    file.size = static_cast<uint64_t>(facts.st_size);
    file.modified = modified_at(facts);
    file.changed = changed_at(facts);
    expect_random_reads(file.descriptor.number());
    in_memory |= lives_in_memory(file.descriptor.number());
  }
  writers_ = Descriptor(watch_for_writers(paths, in_memory));
}

Status ModelFiles::check_unchanged() {
  const std::scoped_lock lock(mutex_);
  return check_locked();
}

Status ModelFiles::check_locked() {
  for (size_t i = 0; i < files_.size() && state_.ok(); ++i) state_ = check(files_[i]);
  if (state_.ok() && writer_was_seen(writers_.number())) {
    state_ = changed(files_.size() == 1 ? files_[0].path : files_[0].path + ", or a file beside it,");
  }
  return state_;
}

// A new time of change alone is mostly chmod, a link or a new name. It may also be a copy that kept the old times.
Status ModelFiles::check(File& file) const {
  struct stat now{};
  if (fstat(file.descriptor.number(), &now) != 0) return failed("cannot read {}: {}", file.path, describe_errno(errno));
  if (static_cast<uint64_t>(now.st_size) != file.size || modified_at(now) != file.modified) return changed(file.path);
  if (changed_at(now) != file.changed && file.samples) {
    Digest samples;
    TRY(add_samples({}, file, samples));
    if (samples != *file.samples) return changed(file.path);
  }
  file.changed = changed_at(now);
  return {};
}

// Stored work is named by exactly these samples. `alone` gets them without what `digest` held before.
Result<Digest> ModelFiles::add_samples(Digest digest, const File& file, Digest& alone) const {
  const uint64_t samples = std::max(kLeastSamplesPerFile, kSamplesPerModel / files_.size());
  std::vector<std::byte> sample(std::min(file.size, kSampleBytes));
  for (uint64_t i = 0; i < samples; ++i) {
    TRY(Reader{file.path, file.descriptor.number()}.read((file.size - sample.size()) / (samples - 1) * i, sample));
    digest = digest.then_bytes(sample);
    alone = alone.then_bytes(sample);
  }
  return digest;
}

Result<Digest> ModelFiles::identity() {
  const std::scoped_lock lock(mutex_);
  TRY(check_locked());
  Digest digest;
  for (File& file : files_) {
    struct stat named{}, held{};
    if (stat(file.path.c_str(), &named) != 0 || fstat(file.descriptor.number(), &held) != 0) {
      return bad_model("cannot open {}: {}", file.path, describe_errno(errno));
    }
    if (named.st_dev != held.st_dev || named.st_ino != held.st_ino) return changed(file.path);
    digest = digest.then(named.st_size, named.st_ino, modified_at(named), changed_at(named));
    Digest samples;
    TRY_ASSIGN(digest, add_samples(digest, file, samples));
    file.samples = file.samples.value_or(samples);
  }
  return digest;
}

// The long reads here and below go without the lock, for which a health check would have to wait.
Result<Digest> ModelFiles::strengthen(Digest identity) {
  for (const File& file : files_) {
    if (!lives_in_memory(file.descriptor.number())) continue;
    TRY_ASSIGN(identity, Reader{file.path, file.descriptor.number()}.add_all(identity, 0, file.size));
  }
  return identity;
}

Result<Digest> ModelFiles::fingerprint(const Catalogue& catalogue) {
  if (const std::scoped_lock lock(mutex_); fingerprint_) return *fingerprint_;
  TRY(check_unchanged());
  Digest digest;
  const uint64_t samples = samples_per_tensor(catalogue);
  // Before a file's first tensor lies its header. config.json, which comes after the others, is all header.
  std::vector<uint64_t> headers(files_.size());
  for (size_t i = 0; i < files_.size(); ++i) headers[i] = files_[i].size;
  for (const TensorInfo& tensor : catalogue.tensors) {
    const File& file = files_[tensor.file];
    headers[tensor.file] = std::min(headers[tensor.file], tensor.offset);
    TRY_ASSIGN(digest,
               Reader{file.path, file.descriptor.number()}.add_spread(digest, tensor.offset, tensor.size, samples));
  }
  for (size_t i = 0; i < files_.size(); ++i) {
    const Reader reader{files_[i].path, files_[i].descriptor.number()};
    TRY_ASSIGN(digest, reader.add_spread(digest, 0, headers[i], kFingerprintBytes / kSampleBytes));
  }
  const std::scoped_lock lock(mutex_);
  TRY(check_locked());
  return *(fingerprint_ = digest);
}

}  // namespace plimsoll
