#pragma once

// For each tensor being packed (a target), finds tensors that hold the same weights and can predict it (its sources).

#include <deque>
#include <set>

#include "pack/write/alignment.h"

namespace tensormount::pack {

// Finds tensors that hold the same weights, by comparing values alone and not names or shapes.
//
// A match extends until one of the two tensors ends. The longer tensor is then sampled again at that position, and the
// search repeats. This finds the next matrix within a fused matrix, the next shard, or the next weight in an
// optimiser's flat buffer.
class SourceFinder {
 public:
  struct Target {
    uint32_t file = 0;
    const Source* content = nullptr;
    const Region* unit = nullptr;
    std::span<const Landmark> landmarks;
    int max_depth = kMaxChainDepth;
    // True if the target already has a delta base of its own type and shape. Sources of that type are then
    // not considered.
    bool has_delta_base = false;
    bool needs_finer = false;  // If true, sources of lower precision than the target are rejected.

    bool Accepts(const Landmark& source, int depth) const;
  };

  // A sampled position in a tensor being packed, and the best match found for it so far.
  struct Probe {
    const Target* target;
    TargetLandmark mark;
    double score;  // Score() of the best match. Until there is a match, this is worse than any real score.
    std::optional<Alignment> alignment;
    int source_depth = 1;
    std::set<uint32_t> tried;
  };

  // How to choose among candidate sources. kByTrial test-encodes the best few. kByLandmarks takes the one whose sampled
  // values are closest, and so reads far less.
  enum class Ranking { kByTrial, kByLandmarks };

  SourceFinder(Ranking ranking, ReadOptions options) : ranking_(ranking), options_(std::move(options)) {}

  // Both functions take effect in the next Search. The objects that the arguments point to must stay alive. All targets
  // added between two calls of TakePredictions must be from the same file.
  void AddSource(const SourceLandmark& source);
  void AddTarget(const Target& target);
  void Search();

  const std::deque<Probe>& probes() const { return probes_; }
  // Returns one entry for each target, in the order added, and clears the targets.
  std::vector<std::optional<PlannedPrediction>> TakePredictions();

  // Scores `source` as a match for `target`. Lower is better. Returns nullopt if the two are unrelated.
  static std::optional<double> Score(const Landmark& target, const Landmark& source, int depth);

 private:
  // A position in a flat buffer (many tensors concatenated into one) from which to scan for the next large tensor.
  // Small tensors may come first. They are never sampled, so no match reveals where they end.
  struct Gap {
    uint32_t source;
    uint64_t from;
  };
  using ProbesBySigns = std::unordered_multimap<uint64_t, uint32_t>;

  void AddProbe(const Target& target, const Landmark& landmark, uint64_t from);
  void LookUp(Probe& probe);
  void Follow(const Probe& probe, uint32_t source);
  void IndexSource(const SourceLandmark& source);
  bool ScanGaps();
  bool Scan(Gap gap, const ProbesBySigns& waiting);

  const Ranking ranking_;
  const ReadOptions options_;
  std::deque<SourceLandmark> sources_;
  LandmarkIndex source_index_;
  // The positions in source tensors at which matches have ended, as {file, tensor offset, element index}.
  std::set<std::array<uint64_t, 3>> followed_sources_;
  std::vector<Gap> gaps_;  // The positions in flat buffers from which scanning has not found a match yet.

  std::deque<Target> targets_;
  std::deque<Probe> probes_;
  LandmarkIndex probe_index_;
  std::set<std::array<uint64_t, 2>> followed_targets_;
  // The indices of the `probes_` to look up, because they are new or a similar source has been added.
  std::set<uint32_t> due_;
  // The `gaps_` that were scanned without finding any of the current targets.
  std::set<std::pair<uint32_t, uint64_t>> scanned_;
  uint32_t last_file_ = 0;  // The number of the file that holds the most recently chosen source.
};

}  // namespace tensormount::pack
