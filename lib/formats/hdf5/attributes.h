#pragma once

// Reads the attributes of HDF5 objects.

#include <map>

#include "formats/hdf5/object.h"
#include "formats/hdf5/types.h"

namespace tensormount::hdf5 {

// Maps attribute names to values. Strings are unchanged, and other values are JSON.
using AttributeValues = std::map<std::string, std::string>;

// Use one reader for a whole file, because objects share the global heaps that hold their strings.
class AttributeReader {
 public:
  explicit AttributeReader(File& file) : file_(file) {}

  AttributeValues Read(const Object& object);

 private:
  void ReadHeap(Fields info, AttributeValues& values);
  void ReadMessage(Fields in, AttributeValues& values);
  std::string ReadValue(Fields& in, const Type& type, const Shape& shape);
  std::string ReadHeapText(Fields reference);
  std::map<uint32_t, Extent> ReadGlobalHeap(uint64_t address);

  File& file_;
  // Where the strings in HDF5's global heaps are. The outer key is a heap's address, and the inner key is a string's
  // object number in that heap.
  std::map<uint64_t, std::map<uint32_t, Extent>> global_heaps_;
};

}  // namespace tensormount::hdf5
