#pragma once

// An index of many files, used to choose which of them a new pack should store differences from.

#include <map>

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

// What a Catalogue keeps about one file: a few tensor samples, spread evenly through the file. They are of the two
// kinds in manifest.h, `Sketch` and `Landmark`.
struct Summary {
  struct Sample {
    Sketch sketch;
    int64_t depth = 1;
  };

  struct Mark {
    Landmark landmark;
    int64_t depth = 1;
  };

  static Summary Of(const SketchedFile& file);

  uint64_t stride = 0;  // `samples` has about one entry for every `stride` bytes of the file.
  uint64_t fingerprint = 0;
  std::vector<Sample> samples;
  // Samples of the tensors that can serve as sources for Coding::Predicted. A tensor is omitted if predicting from it
  // would exceed the limit on chain depth (see manifest.h).
  std::vector<Mark> marks;
};

// Picks, out of any number of files, the few that are worth opening as delta bases for a new pack.
class Catalogue {
 public:
  // `number` is the caller's identifier for the file.
  void Add(uint32_t number, Summary summary);
  // Opens a catalogued file, or returns null. The file must stay alive until ChooseBases returns.
  using Open = std::function<const SketchedFile*(uint32_t number)>;
  // Returns the best delta bases for `file`, most useful first. Each is identified by the `number` that was passed to
  // Add. In `file.units`, every tensor must have its dtype set.
  std::vector<uint32_t> ChooseBases(const SketchedFile& file, const Open& open, const ReadOptions& options);
  // Returns the files that hold a lower-precision copy of some of the weights in `file`. A tensor in either file is
  // ignored if decoding it already involves Coding::Predicted.
  std::set<uint32_t> FindCoarserForms(const SketchedFile& file) const;
  // Returns a file that is probably identical to `file`, because SketchedFile::Fingerprint is the same for both.
  std::optional<uint32_t> FindTwin(const SketchedFile& file) const;

 private:
  // A tensor's Sketch::kind (the hash of its type and shape), and the tensor's size in bytes.
  using Kind = std::pair<uint64_t, uint64_t>;

  std::vector<SketchMatch> Find(const SketchedFile::Unit& unit);
  std::vector<uint32_t> ChooseDeltaBases(const SketchedFile& file);
  // Chooses one more file to predict tensors from: the one that would most improve on the matches that `finder` has so
  // far. Skips the files in `taken`. Returns nullopt if no file would help much.
  std::optional<uint32_t> ChooseSource(const SourceFinder& finder, std::span<const uint32_t> taken) const;

  std::unordered_map<uint32_t, Summary> summaries_;
  // Tensor samples that are not in `sketch_index_` yet. The index needs each sample's element width, and manifests do
  // not record widths. A sample waits here until Find is called for a tensor of the same type and shape. Find then
  // takes the width from that tensor.
  std::map<Kind, std::vector<DeltaBase>> waiting_;
  SketchIndex sketch_index_;
  std::vector<std::pair<uint32_t, const Summary::Mark*>> marks_;  // Each `Landmark`, with the number of its file.
  LandmarkIndex mark_index_;
  std::unordered_map<uint64_t, uint32_t> by_fingerprint_;
};

}  // namespace tensormount::pack
