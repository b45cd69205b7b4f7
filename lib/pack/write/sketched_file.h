#pragma once

#include "pack/pack.h"
#include "pack/read/contents.h"
#include "pack/write/relatives.h"
#include "pack/write/source_finder.h"
#include "source/stream.h"

namespace tensormount::pack {

// A file as the search for relatives sees it, whether it is packed yet or not.
struct SketchedFile {
  struct Unit {
    Region region;  // In a pack, it has no type.
    std::optional<Sketch> sketch;
    std::vector<Landmark> landmarks;
    int cost = 1;
  };

  static SketchedFile Of(const FileToPack& file, const Job& job);
  // A file of a pack, with only the units that the manifest has a sketch of. `pack` is one of the family.
  static SketchedFile Of(const std::shared_ptr<const Family>& family, const Contents& pack, uint32_t file,
                         Runtime& runtime);

  // A pack need not record landmarks. If it has none, they can be taken once it is known where the tensors are.
  bool lacks_landmarks() const;
  void TakeLandmarks(const FileToPack& tensors, const Job& job);

  // Equal for equal files, and seldom for any but near copies.
  uint64_t Fingerprint() const;
  // Lets others be predicted from it, as file `number`.
  void OfferTo(SourceFinder& finder, uint32_t number) const;

  SourcePtr content;
  std::vector<Unit> units;
};

// How much of a weight it keeps: the mean over its bytes, to a quarter of a bit. 0 if it has no tensors that can be
// predicted.
double MeanBitsOf(const FileToPack& file, const ReadOptions& options);
double MeanBitsOf(std::span<const Landmark> landmarks);

}  // namespace tensormount::pack
