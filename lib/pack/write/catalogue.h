#pragma once

#include <map>

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

// What a catalogue keeps of one file: a handful of its sketches and landmarks, evenly spread.
struct Summary {
  struct Sample {
    Sketch sketch;
    int64_t cost = 1;
  };

  struct Mark {
    Landmark landmark;
    int64_t cost = 1;
  };

  static Summary Of(const SketchedFile& file);

  uint64_t stride = 0;  // How many of the file's bytes each sample stands for.
  uint64_t fingerprint = 0;
  std::vector<Sample> samples;
  std::vector<Mark> marks;  // Only of what others can be predicted from.
};

// Picks the few files worth opening as bases, out of any number.
class Catalogue {
 public:
  // `number` is the caller's own for the file.
  void Add(uint32_t number, Summary summary);
  // The most useful comes first. `file` must know its types. `open` gives a file that lasts, or null.
  using Open = std::function<const SketchedFile*(uint32_t number)>;
  std::vector<uint32_t> ChooseBases(const SketchedFile& file, const Open& open, const ReadOptions& options);
  // Those that are a coarser form of `file`, or of a part of it, and are not predicted from anything yet.
  std::set<uint32_t> FindCoarserForms(const SketchedFile& file) const;
  // One that is probably the same file.
  std::optional<uint32_t> FindTwin(const SketchedFile& file) const;

 private:
  using Kind = std::pair<uint64_t, uint64_t>;  // With its size.

  std::vector<Likeness> Find(const SketchedFile::Unit& unit);
  std::vector<uint32_t> ChooseRelatives(const SketchedFile& file);
  // The file that would do most for the places that `finder` is looking for, if any would do much.
  std::optional<uint32_t> ChooseSource(const SourceFinder& finder, std::span<const uint32_t> taken) const;

  std::unordered_map<uint32_t, Summary> summaries_;
  // A pack's sketches do not say how wide their elements are, so they wait here for the first tensor of their kind.
  std::map<Kind, std::vector<Relative>> waiting_;
  Relatives relatives_;
  std::vector<std::pair<uint32_t, const Summary::Mark*>> marks_;  // With their file's number.
  LandmarkIndex mark_index_;
  std::unordered_map<uint64_t, uint32_t> by_fingerprint_;
};

}  // namespace tensormount::pack
