#pragma once

#include "model/model.h"
#include "source/cursor.h"

// The messages that give the type and shape of an HDF5 dataset or attribute. Each is read from where `in` is.
namespace tensormount::hdf5 {

struct Type {
  enum class Kind { kNumber, kOpaque, kFixedText, kHeapText, kOther };

  static Type Read(Cursor& in);

  Kind kind = Kind::kOther;
  uint32_t size = 0;
  const DType* dtype = nullptr;  // Of a number.
  bool is_big_endian = false;
};

// None for HDF5's null, which has no elements and no shape.
std::optional<Shape> ReadShape(Cursor& in);

}  // namespace tensormount::hdf5
