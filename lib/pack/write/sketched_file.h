#pragma once

// The samples of a file's tensors that are used to find similar tensors.

#include "pack/pack.h"
#include "pack/read/contents.h"
#include "pack/write/sketch_index.h"
#include "pack/write/source_finder.h"
#include "source/stream.h"

namespace tensormount::pack {

// A file, packed or not, with the samples of its tensors. manifest.h describes the two kinds of sample, `Sketch`
// and `Landmark`.
struct SketchedFile {
  struct Unit {
    Region region;  // `region.dtype` is null if the file is in a pack.
    std::optional<Sketch> sketch;
    std::vector<Landmark> landmarks;
    int depth = 1;
  };

  static SketchedFile Of(const FileToPack& file, const Job& job);
  // Describes a file in `pack`, which must be one of `with_bases->members()`. The result's `units` has only the tensors
  // for which the manifest has a `Sketch`.
  static SketchedFile Of(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, uint32_t file,
                         Runtime& runtime);

  // Sampled values (`Landmark`s) are optional in a manifest, so a packed file may have none. TakeLandmarks then samples
  // them from the file's data. `tensors` tells it where the tensors are.
  bool lacks_landmarks() const;
  void TakeLandmarks(const FileToPack& tensors, const Job& job);

  // A hash of the file's size and its tensor samples. Identical files have equal fingerprints. Different files rarely
  // do, unless they are nearly identical.
  uint64_t Fingerprint() const;
  // Offers this file's tensors to `finder`, as tensors that others may be predicted from. `number`
  // identifies this file.
  void AddAsSources(SourceFinder& finder, uint32_t number) const;

  SourcePtr content;
  std::vector<Unit> units;
};

// Returns the file's precision in bits per weight: the mean of BitsOf() over its tensors, weighted by size and rounded
// to a quarter of a bit. Returns 0 if no tensor has a type that Coding::Predicted supports.
double MeanBitsOf(const FileToPack& file, const ReadOptions& options);
double MeanBitsOf(std::span<const Landmark> landmarks);

}  // namespace tensormount::pack
