#pragma once

// Finds the source tensors from which other tensors can be predicted.

#include <deque>
#include <set>

#include "pack/write/alignment.h"

namespace tensormount::pack {

// Finds prediction sources by comparing values alone, not names or shapes.
//
// A match extends until one of the two tensors ends. The longer tensor then gets a new landmark at that position, which
// finds the next member of a fused matrix, the next shard, or the next weight in an optimiser's flat buffer.
class SourceFinder {
 public:
  struct Target {
    uint32_t file = 0;
    const Source* content = nullptr;
    const Region* unit = nullptr;
    std::span<const Landmark> landmarks;
    int max_depth = kMaxChainDepth;
    // A delta base of the same type and shape exists, so sources of that type are not considered.
    bool has_delta_base = false;
    bool needs_finer = false;  // Sources of lower precision than the target are rejected.

    bool Accepts(const Landmark& source, int depth) const;
  };

  // A position in a target, and the best match found for it so far.
  struct Probe {
    const Target* target;
    TargetLandmark mark;
    double score;  // The Score of the matched source. Until there is one, it is worse than any real score.
    std::optional<Alignment> alignment;
    int source_depth = 1;
    std::set<uint32_t> tried;
  };

  // kByTrial test-encodes the best candidates. kByLandmarks trusts the nearest landmark, and so reads far less.
  enum class Ranking { kByTrial, kByLandmarks };

  SourceFinder(Ranking ranking, ReadOptions options) : ranking_(ranking), options_(std::move(options)) {}

  // These take effect in the next Search. The objects that the arguments point to must stay alive. All targets added
  // between two calls of TakePredictions must be from the same file.
  void AddSource(const SourceLandmark& source);
  void AddTarget(const Target& target);
  void Search();

  const std::deque<Probe>& probes() const { return probes_; }
  // Returns one entry for each target, in the order added, and clears the targets.
  std::vector<std::optional<PlannedPrediction>> TakePredictions();

  // Scores `source` as a match for `target`. Lower is better. Returns nullopt if the two are unrelated.
  static std::optional<double> Score(const Landmark& target, const Landmark& source, int depth);

 private:
  // A position in a flat buffer where small tensors, which have no landmarks, may come before the next large tensor.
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
  // Where matches have ended: {file, tensor offset, element index}.
  std::set<std::array<uint64_t, 3>> followed_sources_;
  std::vector<Gap> gaps_;  // The gaps in which no match has been found yet.

  std::deque<Target> targets_;
  std::deque<Probe> probes_;
  LandmarkIndex probe_index_;
  std::set<std::array<uint64_t, 2>> followed_targets_;
  std::set<uint32_t> due_;  // Probes to look up, because they are new or a similar source was added.
  std::set<std::pair<uint32_t, uint64_t>> scanned_;  // Gaps that had no match for the current targets.
  uint32_t last_file_ = 0;                           // The file of the most recently chosen source.
};

}  // namespace tensormount::pack
