#pragma once

#include "compute/batch.h"
#include "compute/vulkan/gpu_load.h"
#include "compute/vulkan/mirror.h"

namespace plimsoll {

// A GPU's copies of the pages that were used last. The host's pages stay where they are and are shared as ever, but get
// what the GPU wrote only when something on the host wants it.
class GpuPages final : public PageCopies {
 public:
  // The addresses of a sequence's pages.
  struct Table {
    uint64_t address;
    uint32_t count;
  };

  static std::vector<GpuPieces> pieces_for(const GpuLoad& load);

  explicit GpuPages(CommandStream& stream) : stream_(stream) {}
  Status allocate(const GpuLoad& load, GpuMemory& memory);

  // Gives the step's pages slots, for each kind of which all can have one.
  void begin(Batch batch);
  // Whether the GPU can work on this range in this step.
  bool holds(PageRange range) const;
  Table table_of(size_t segment, PageKind kind) const;
  uint64_t state_of(size_t segment) const;

  // For the whole step. Pages with rows of the step, and state blocks, count as written.
  void to_gpu(PageRange range) { for_mirrors(range, &Mirror::to_gpu); }
  void to_host(PageRange range);

  Status fetch(std::byte* page) override;
  void forget(std::byte* page) override;

 private:
  struct Slot {
    Mirror mirror;
    std::byte* page = nullptr;
    uint64_t last_step = 0;
  };

  struct Shelf {
    std::vector<Slot> slots;
    bool holds_step = false;
  };

  using Entry = std::pair<std::byte*, Slot*>;

  std::span<std::byte* const> pages_of(const Segment& segment, PageKind kind) const;
  Slot* slot_of(std::byte* page) const;
  bool admit(PageKind kind);
  void upload_tables();
  void for_mirrors(PageRange range, void (Mirror::*bring)(CommandStream&, uint64_t, uint64_t, Access));

  CommandStream& stream_;
  std::array<Shelf, 3> shelves_;
  std::vector<Entry> by_page_;  // sorted
  GpuPlace tables_;
  std::vector<uint64_t> addresses_;
  Batch batch_;
  uint64_t step_ = 0;
};

}  // namespace plimsoll
