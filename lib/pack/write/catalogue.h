#pragma once

// An index of many files, used to choose the bases for a new pack.

#include <map>

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

// A catalogue's record of one file: a few of its sketches and landmarks (see manifest.h), spread evenly through it.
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

  uint64_t stride = 0;  // How many of the file's bytes each sample stands for.
  uint64_t fingerprint = 0;
  std::vector<Sample> samples;
  std::vector<Mark> marks;  // Only for tensors that may be used as prediction sources.
};

// Picks the few files worth opening as bases, out of any number.
class Catalogue {
 public:
  // `number` is the caller's identifier for the file.
  void Add(uint32_t number, Summary summary);
  // Opens a catalogued file, or returns null. The file must stay alive until ChooseBases returns.
  using Open = std::function<const SketchedFile*(uint32_t number)>;
  // Returns the numbers of the best bases for `file`, most useful first. The units of `file` must have their dtypes.
  std::vector<uint32_t> ChooseBases(const SketchedFile& file, const Open& open, const ReadOptions& options);
  // Returns the files that hold a lower-precision form of all or part of `file`, and are not yet stored as predictions.
  std::set<uint32_t> FindCoarserForms(const SketchedFile& file) const;
  // Returns a file with the same fingerprint, which is probably identical to `file`.
  std::optional<uint32_t> FindTwin(const SketchedFile& file) const;

 private:
  // A sketch's kind (the hash of its type and shape) and its size in bytes.
  using Kind = std::pair<uint64_t, uint64_t>;

  std::vector<SketchMatch> Find(const SketchedFile::Unit& unit);
  std::vector<uint32_t> ChooseDeltaBases(const SketchedFile& file);
  // Returns the file, not in `taken`, that would most improve the matches of the finder's probes, if the gain is large.
  std::optional<uint32_t> ChooseSource(const SourceFinder& finder, std::span<const uint32_t> taken) const;

  std::unordered_map<uint32_t, Summary> summaries_;
  // Sketches that are not indexed yet. Indexing needs the element width, which a pack's sketches do not record, so they
  // wait here until a tensor of the same kind is looked up.
  std::map<Kind, std::vector<DeltaBase>> waiting_;
  SketchIndex sketch_index_;
  std::vector<std::pair<uint32_t, const Summary::Mark*>> marks_;  // Each landmark, with the number of its file.
  LandmarkIndex mark_index_;
  std::unordered_map<uint64_t, uint32_t> by_fingerprint_;
};

}  // namespace tensormount::pack
