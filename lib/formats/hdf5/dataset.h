#pragma once

// Locates the data of HDF5 datasets.

#include <variant>

#include "formats/hdf5/layout.h"
#include "formats/hdf5/object.h"
#include "formats/hdf5/types.h"
#include "source/runtime.h"

namespace tensormount::hdf5 {

// Use one reader for a whole file, because the limit on chunks applies to the file's total.
class DatasetReader {
 public:
  // The elements in C order and in the file's byte order, or why they cannot be served.
  using Result = std::variant<SourcePtr, std::string>;

  DatasetReader(File& file, Runtime& runtime) : file_(file), runtime_(runtime) {}

  Result Read(const Object& object, const std::string& name, const DType& dtype, const Dataspace& space);

 private:
  struct Dataset {
    const Object& object;
    const std::string& name;
    const DType& dtype;
    const Dataspace& space;
  };

  Result ReadUnwritten(const Dataset& dataset);
  Result ReadChunks(const Dataset& dataset, const Layout& layout);
  [[noreturn]] void FailToFit(const std::string& name) const;

  File& file_;
  Runtime& runtime_;
  uint64_t chunks_ = 0;
};

}  // namespace tensormount::hdf5
