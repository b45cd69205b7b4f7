#pragma once

#include <map>

#include "formats/hdf5/object.h"
#include "formats/hdf5/types.h"

namespace tensormount::hdf5 {

// By name. Text is as it is, and the rest is JSON.
using AttributeValues = std::map<std::string, std::string>;

// One serves a whole file, whose objects share the heaps that their texts are in.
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
  std::map<uint64_t, std::map<uint32_t, Extent>> global_heaps_;  // The texts of each, by its address.
};

}  // namespace tensormount::hdf5
