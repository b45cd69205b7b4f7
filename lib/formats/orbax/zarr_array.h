#pragma once

// Serves Zarr arrays as tensors.

#include <atomic>

#include "formats/orbax/store.h"
#include "source/zstd_chunks.h"

namespace tensormount::orbax {

// Turns the Zarr arrays in one key-value store into tensors. Thread-safe.
class ZarrArrays {
 public:
  struct Options {
    bool is_version_3 = false;
    bool has_every_chunk = true;  // False if the writer omitted chunks that hold only the fill value.
    std::string folder;           // The store's name in error messages.
  };

  ZarrArrays(Store store, Options options, Runtime& runtime);

  // Adds the array at `path` to `model` as the tensor `name`, without reading its chunks. Returns false if there is no
  // array at `path`. Throws if the array is damaged or unsupported. Throws kAmbiguous if it lacks chunks that may have
  // been either lost or omitted on purpose.
  bool AddTo(Model& model, const std::string& path, const std::string& name);
  // Throws if the arrays added so far have too many chunks in total. AddTo makes the same check. A caller that catches
  // AddTo's errors can use this function to avoid swallowing that one.
  void RequireWithinLimit() const;

 private:
  void RequireOmittedOnPurpose(const std::string& key, bool may_omit_chunks) const;

  const Store store_;
  const Options options_;
  Runtime& runtime_;
  const ZstdChunks zstd_;
  std::atomic<uint64_t> chunks_ = 0;
};

}  // namespace tensormount::orbax
