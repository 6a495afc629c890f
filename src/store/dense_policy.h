#pragma once

#include <span>
#include <vector>

#include "formats/stored_matrix.h"

namespace plimsoll {

// The dense matrices that may stream, in the groups that a step uses one after another.
struct DenseSet {
  std::vector<std::vector<StoredMatrix>> groups;
  uint32_t first_of_head = 0;  // from this group on, each is a band of the head
  // A group may list a matrix as bands of about this size, so that each can stream the same share of its bytes.
  Bytes band;
};

uint32_t rows_in_band(const StoredMatrix& matrix, Bytes band);

// Which dense matrices stay in memory. They are used in a cycle, so recency would keep none: a fixed part stays, and
// the rest is spread evenly over the cycle, so that the disk reads while what stayed computes.
class DensePolicy {
 public:
  struct Matrix {
    StoredMatrix stored;
    Bytes cost;     // of holding it
    uint32_t rank;  // the lowest are the first to stream
  };

  struct Split {
    uint32_t streamed = 0;  // the matrices of a lower rank
    Bytes kept, buffer;     // the others, and what these are read into
    Bytes read;             // in one pass

    Bytes bytes() const { return kept + buffer; }
  };

  explicit DensePolicy(const DenseSet& set);

  Bytes floor_bytes() const { return largest_group_; }
  Bytes full_bytes() const { return splits_.front().kept; }
  // `budget` is at least floor_bytes().
  Split split(Bytes budget) const;

  std::span<const Matrix> matrices() const { return matrices_; }  // each once, by its place on disk
  const Matrix* find(const StoredMatrix& stored) const;
  const std::vector<std::vector<uint32_t>>& groups() const { return groups_; }  // as indices into matrices()

 private:
  std::vector<uint32_t> streaming_order() const;

  std::vector<Matrix> matrices_;
  std::vector<std::vector<uint32_t>> groups_;
  std::vector<Split> splits_;  // for each number of streamed matrices
  Bytes largest_group_;
};

}  // namespace plimsoll
