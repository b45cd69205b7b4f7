#pragma once

// Walks HDF5's version 1 and version 2 B-trees. Each tree is walked whole, since every entry is needed.

#include "formats/hdf5/file.h"

namespace tensormount::hdf5 {

enum class OldTree : uint8_t { kOfGroup, kOfChunks };
using ChildVisitor = std::function<void(Fields key, uint64_t child)>;
// Calls `visit` for each entry in the leaves of a version 1 B-tree, with the entry's key and the address it points to.
void ForEachChild(File& file, uint64_t root, OldTree kind, uint64_t key_size, const ChildVisitor& visit);

enum class RecordType : uint8_t { kHugeObject = 1, kLink = 5, kAttribute = 8, kChunk = 10, kFilteredChunk = 11 };
using RecordVisitor = std::function<void(Fields record)>;
// Visits the records of a version 2 tree, in no particular order.
void ForEachRecord(File& file, uint64_t header, RecordType type, const RecordVisitor& visit);

}  // namespace tensormount::hdf5
