#pragma once

// For each tensor being packed (a target), finds tensors that hold the same weights and can predict it (its sources).

#include <deque>
#include <set>

#include "pack/write/alignment.h"

namespace tensormount::pack {

// Finds tensors that hold the same weights. It compares only values, and ignores names and shapes.
//
// A match extends until one of the two tensors ends. The finder then samples the rest of the longer tensor, and
// searches again. For example, a fused QKV matrix is matched with Q, then K, then V. The same method handles a tensor
// that is split across shards, and an optimiser's buffer of concatenated tensors.
class SourceFinder {
 public:
  struct Target {
    uint32_t file = 0;
    const Source* content = nullptr;
    const Region* unit = nullptr;
    std::span<const Landmark> landmarks;
    int max_depth = kMaxChainDepth;
    // True if the target can already be stored as a delta from a tensor of the same type and shape. The finder then
    // ignores sources that have the target's type.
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

  // A target is a tensor being packed, and a source is a tensor that may predict it. Both functions take effect in the
  // next Search. The caller must keep alive whatever the arguments point to. All targets added between two calls of
  // TakePredictions must be from the same file.
  void AddSource(const SourceLandmark& source);
  void AddTarget(const Target& target);
  void Search();

  const std::deque<Probe>& probes() const { return probes_; }
  // Returns one entry for each target, in the order added, and clears the targets.
  std::vector<std::optional<PlannedPrediction>> TakePredictions();

  // Scores `source` as a match for `target`. Lower is better. Returns nullopt if the two are unrelated.
  static std::optional<double> Score(const Landmark& target, const Landmark& source, int depth);

 private:
  // A position in a flat buffer (many tensors concatenated into one) from which to scan for the next large tensor. A
  // scan is needed because small tensors may lie in between. Small tensors are never sampled or matched, so the finder
  // cannot tell how far to skip.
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
  std::vector<Gap> gaps_;  // The positions that ScanGaps may scan from. A position is removed once it leads to a match.

  std::deque<Target> targets_;
  std::deque<Probe> probes_;
  LandmarkIndex probe_index_;
  std::set<std::array<uint64_t, 2>> followed_targets_;
  // The indices of the `probes_` that need a lookup. A probe is queued when it is created, and again whenever a similar
  // source tensor is added.
  std::set<uint32_t> due_;
  // The entries of `gaps_` whose scan found nothing. TakePredictions clears this set, because a scan may succeed for
  // the next targets.
  std::set<std::pair<uint32_t, uint64_t>> scanned_;
  uint32_t last_file_ = 0;  // The number of the file that holds the most recently chosen source.
};

}  // namespace tensormount::pack
