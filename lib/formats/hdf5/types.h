#pragma once

// Parses the HDF5 messages that give the type and shape of a dataset or an attribute.

#include "formats/hdf5/fields.h"
#include "model/model.h"

namespace tensormount::hdf5 {

struct Type {
  enum class Kind { kNumber, kOpaque, kFixedText, kHeapText, kOther };

  static Type Read(Fields in);

  Kind kind = Kind::kOther;
  uint32_t size = 0;
  const DType* dtype = nullptr;  // Set only for kNumber.
  bool is_big_endian = false;
};

struct Dataspace {
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  // Returns nullopt for HDF5's null dataspace, which has no elements and no shape.
  static std::optional<Dataspace> Read(Fields in);

  Shape shape;
  Shape largest;  // The maximum shape that the dataset may grow to.
};

}  // namespace tensormount::hdf5
