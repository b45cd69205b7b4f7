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

// The same bytes as a file of their own, such as an archive's member.
SourcePtr AsFile(const SourcePtr& input, std::string name, Attributes attributes);
// Like AsFile, but VisitBacking stops at the result, so a tensor is located by its offset in this file and not in the
// sources that `input` is made of. `disk_path` is where the user sees the file, if anywhere.
SourcePtr AsOpaqueFile(const SourcePtr& input, std::string name, Attributes attributes = {},
                       const Path& disk_path = {});

// A file that is opened only when its bytes are needed. Reads fail if it then has a size other than `size`.
SourcePtr Deferred(uint64_t size, std::string name, std::function<SourcePtr()> open);

SourcePtr Concat(std::vector<SourcePtr> parts);

// Serves `input`, comparing each range that is read with the same range of every copy. If a copy differs, the read
// throws mismatch(copy). All must have the same size.
SourcePtr Compared(SourcePtr input, std::vector<SourcePtr> copies, std::function<Error(const Source&)> mismatch);

// Turns each `in_size` bytes of a source into `out_size` bytes, quickly enough that the result is not worth caching.
struct Conversion {
  std::string name;  // Must be unique to this conversion and its parameters, since it is part of the identity.
  uint32_t in_size = 1;
  uint32_t out_size = 1;
  std::function<void(const uint8_t* in, size_t units, uint8_t* out)> apply;
};
SourcePtr Convert(SourcePtr input, Conversion conversion);

}  // namespace tensormount
