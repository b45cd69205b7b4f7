#pragma once

// Sources that arrange bytes without decoding or caching anything.

#include <string>
#include <vector>

#include "source/source.h"

namespace tensormount {

SourcePtr Literal(Bytes bytes, std::string name = "(memory)");
inline SourcePtr Literal(std::string bytes, std::string name = "(memory)") {
  return Literal(Bytes(std::move(bytes)), std::move(name));
}

SourcePtr Zeros(uint64_t size);

// Throws if `extent` is not within `input`.
SourcePtr Slice(SourcePtr input, Extent extent);

// Presents `input` as a file with its own name and attributes, such as a file inside an archive.
SourcePtr AsFile(const SourcePtr& input, std::string name, Attributes attributes);
// Like AsFile, but hides the parts that make up `input`: VisitBacking stops at the returned file. Code that uses
// VisitBacking to locate a tensor then gets an offset in this file. `disk_path` is the path at which the user sees the
// file, if any.
SourcePtr AsOpaqueFile(const SourcePtr& input, std::string name, Attributes attributes = {},
                       const Path& disk_path = {});

// A file that is opened only when its bytes are needed. Reads fail if it then has a size other than `size`.
SourcePtr Deferred(uint64_t size, std::string name, std::function<SourcePtr()> open);

SourcePtr Concat(std::vector<SourcePtr> parts);

// Serves `input`, comparing each range that is read with the same range of every copy. If a copy differs, the read
// throws mismatch(copy). Every copy must have the same size as `input`.
SourcePtr Compared(SourcePtr input, std::vector<SourcePtr> copies, std::function<Error(const Source&)> mismatch);

// Turns each `in_size` bytes of a source into `out_size` bytes. It must be fast, because the result is not cached.
struct Conversion {
  std::string name;  // Goes into cache keys, so it must be unique to this conversion and its parameters.
  uint32_t in_size = 1;
  uint32_t out_size = 1;
  std::function<void(const uint8_t* in, size_t units, uint8_t* out)> apply;
};
SourcePtr Convert(SourcePtr input, Conversion conversion);

}  // namespace tensormount
