#pragma once

#include "formats/hdf5/fields.h"

namespace tensormount::hdf5 {

// The filters that a dataset's chunks went through when they were written.
class Pipeline {
 public:
  enum class Id : uint16_t { kDeflate = 1, kShuffle = 2, kFletcher32 = 3, kLzf = 32000 };
  struct Step {
    Id id;
    uint32_t element_size = 0;  // For kShuffle.
  };

  explicit Pipeline(std::vector<Step> steps = {}) : steps_(std::move(steps)) {}
  static Pipeline Read(Fields in);

  bool empty() const { return steps_.empty(); }
  bool has_checksum() const;
  // Why it cannot be undone, if so.
  std::optional<std::string> Objection() const;
  // All that decides what Undo gives.
  std::string Recipe() const;
  // Without the steps whose bits are set.
  Pipeline Without(uint32_t skipped) const;

  // The `size` bytes that `stored` was made from, or kCorrupt. There must be no objection. `what` names the chunk.
  Bytes Undo(const Source& stored, uint64_t size, const std::string& what, bool verify,
             const ReadOptions& options) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace tensormount::hdf5
