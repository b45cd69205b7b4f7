#pragma once

#include <deque>
#include <set>

#include "pack/write/alignment.h"

namespace tensormount::pack {

// Finds what units can be predicted from, by their values alone.
//
// A match reaches until one of the two tensors ends. The other one then gets a new landmark at that place, which finds
// the next member of a fused matrix, the next shard, or the next weight in an optimiser's flat buffer.
class SourceFinder {
 public:
  struct Target {
    uint32_t file = 0;
    const Source* content = nullptr;
    const Region* unit = nullptr;
    std::span<const Landmark> landmarks;
    int highest_cost = kHighestCost;
    bool has_relative = false;  // Of its own type and shape, which is better than any other source of that type.
    bool needs_finer = false;   // No source may be coarser than it is.

    bool Accepts(const Landmark& source, int cost) const;
  };

  // A place in a target, and what has been found for it so far.
  struct Probe {
    const Target* target;
    TargetMark mark;
    double score;  // That of its source, or a worse one than any source has.
    std::optional<Alignment> alignment;
    int source_cost = 1;
    std::set<uint32_t> tried;
  };

  // kByLandmarks takes the nearest landmark at its word, and so reads far less.
  enum class Judging { kByTrial, kByLandmarks };

  SourceFinder(Judging judging, ReadOptions options) : judging_(judging), options_(std::move(options)) {}

  // These take effect in Search. What they point to must last. All targets at one time are of one file.
  void AddSource(const SourceMark& source);
  void AddTarget(const Target& target);
  void Search();

  const std::deque<Probe>& probes() const { return probes_; }
  // One for each target, which it then forgets.
  std::vector<std::optional<PlannedPrediction>> TakePredictions();

  // How promising a source is for the place at `target`. The lower the better. None if it is a stranger.
  static std::optional<double> Score(const Landmark& target, const Landmark& source, int cost);

 private:
  // Where a flat tensor may go on with small ones, which have no landmarks, before the next large one.
  struct Gap {
    uint32_t source;
    uint64_t from;
  };
  using ProbesBySigns = std::unordered_multimap<uint64_t, uint32_t>;

  void AddProbe(const Target& target, const Landmark& landmark, uint64_t from);
  void LookUp(Probe& probe);
  void Follow(const Probe& probe, uint32_t source);
  void IndexSource(const SourceMark& source);
  bool ScanGaps();
  bool Scan(Gap gap, const ProbesBySigns& waiting);

  const Judging judging_;
  const ReadOptions options_;
  std::deque<SourceMark> sources_;
  LandmarkIndex source_index_;
  std::set<std::array<uint64_t, 3>> followed_sources_;  // The file, the tensor's offset and the element.
  std::vector<Gap> gaps_;                               // Those that nothing has been found in.

  std::deque<Target> targets_;
  std::deque<Probe> probes_;
  LandmarkIndex probe_index_;
  std::set<std::array<uint64_t, 2>> followed_targets_;
  std::set<uint32_t> due_;                           // Probes that there may be something new for.
  std::set<std::pair<uint32_t, uint64_t>> scanned_;  // The gaps that these targets are not in.
  uint32_t last_file_ = 0;                           // Of the last source that was chosen.
};

}  // namespace tensormount::pack
