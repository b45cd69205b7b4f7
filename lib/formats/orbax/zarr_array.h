#pragma once

// Serves Zarr arrays as tensors.

#include <atomic>

#include "formats/orbax/store.h"
#include "source/zstd_chunks.h"

namespace tensormount::orbax {

// Turns the Zarr arrays of one store into tensors. Thread-safe.
class ZarrArrays {
 public:
  struct Options {
    bool is_version_3 = false;
    bool has_every_chunk = true;  // False if the writer omitted chunks that hold only the fill value.
    std::string folder;           // The store's name in error messages.
  };

  ZarrArrays(Store store, Options options, Runtime& runtime);

  // Adds the array at `path` to `model` as the tensor `name`, without reading its chunks. Returns false if there is no
  // array there. Throws if it is damaged or not supported, and kAmbiguous if it may be incomplete.
  bool AddTo(Model& model, const std::string& path, const std::string& name);
  // Throws if the arrays so far have more chunks than the limit, after which AddTo adds no more.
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
