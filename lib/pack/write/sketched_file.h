#pragma once

#include "pack/pack.h"
#include "pack/write/relatives.h"
#include "source/stream.h"

namespace tensormount::pack {

// A file as the search for relatives sees it, whether it is packed yet or not.
struct SketchedFile {
  struct Unit {
    Region region;  // In a pack, it has no type.
    std::optional<Sketch> sketch;
    int cost = 1;
  };

  static SketchedFile Of(const FileToPack& file, const Job& job);
  // The first file of `pack`, with only the units that have a sketch.
  static SketchedFile Of(const Pack& pack);

  // Equal for equal files, and seldom for any but near copies.
  uint64_t Fingerprint() const;

  SourcePtr content;
  std::vector<Unit> units;
};

}  // namespace tensormount::pack
