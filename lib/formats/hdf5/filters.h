#pragma once

// Undoes HDF5's chunk filters: deflate, shuffle, Fletcher-32 and LZF.

#include "formats/hdf5/fields.h"

namespace tensormount::hdf5 {

// The filters that a dataset's chunks went through when they were written.
class Pipeline {
 public:
  enum class Id : uint16_t { kDeflate = 1, kShuffle = 2, kFletcher32 = 3, kLzf = 32000 };
  struct Step {
    Id id;
    uint32_t element_size = 0;  // Used only by kShuffle.
  };

  explicit Pipeline(std::vector<Step> steps = {}) : steps_(std::move(steps)) {}
  static Pipeline Read(Fields in);

  bool empty() const { return steps_.empty(); }
  bool has_checksum() const;
  // Why the pipeline cannot be undone, or nullopt if it can.
  std::optional<std::string> WhyUnsupported() const;
  // A string that identifies everything that affects the result of Undo, for use in cache keys.
  std::string Recipe() const;
  // Returns a copy of the pipeline that omits filter i if bit i of `skipped` is set.
  Pipeline Without(uint32_t skipped) const;

  // Decodes `stored` to its original `size` bytes, or throws kCorrupt. WhyUnsupported() must be nullopt. `what` names
  // the chunk in errors.
  Bytes Undo(const Source& stored, uint64_t size, const std::string& what, bool verify,
             const ReadOptions& options) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace tensormount::hdf5
