#pragma once

// The samples of a file's tensors that are used to find similar tensors.

#include "pack/pack.h"
#include "pack/read/contents.h"
#include "pack/write/sketch_index.h"
#include "pack/write/source_finder.h"
#include "source/stream.h"

namespace tensormount::pack {

// A file with the sketches and landmarks (see manifest.h) of its tensors. The file may be packed or not.
struct SketchedFile {
  struct Unit {
    Region region;  // Its dtype is null if the file is in a pack.
    std::optional<Sketch> sketch;
    std::vector<Landmark> landmarks;
    int depth = 1;
  };

  static SketchedFile Of(const FileToPack& file, const Job& job);
  // Describes a file in `pack`, which must be a member of `with_bases`. Has only the units that have a sketch in the
  // manifest.
  static SketchedFile Of(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, uint32_t file,
                         Runtime& runtime);

  // Landmarks are optional in a manifest. If a file has none, TakeLandmarks computes them from the tensors' locations.
  bool lacks_landmarks() const;
  void TakeLandmarks(const FileToPack& tensors, const Job& job);

  // A hash of the file's size and sketches. Equal for identical files, and rarely for others unless they are near
  // copies.
  uint64_t Fingerprint() const;
  // Adds this file's tensors to `finder` as prediction sources, with the file number `number`.
  void AddAsSources(SourceFinder& finder, uint32_t number) const;

  SourcePtr content;
  std::vector<Unit> units;
};

// The file's precision: the mean of BitsOf its tensors, weighted by size and rounded to a quarter of a bit. 0 if it has
// no tensors that can be predicted.
double MeanBitsOf(const FileToPack& file, const ReadOptions& options);
double MeanBitsOf(std::span<const Landmark> landmarks);

}  // namespace tensormount::pack
