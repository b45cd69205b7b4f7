#include "pack/write/plan.h"

#include <map>
#include <numeric>

#include "base/threads.h"
#include "pack/codec/difference.h"

namespace tensormount::pack {
namespace {

constexpr size_t kMaxTrials = 3;

class Planner {
 public:
  Planner(const std::vector<FileToPack>& files, std::vector<BaseFile> base_files, Job& job)
      : files_(files), job_(job), finder_(SourceFinder::Ranking::kByTrial, job.read) {
    plan_.own_files = files.size();
    for (uint32_t index = 0; index < files.size(); ++index) {
      if (files[index].link) continue;
      for (const Region& unit : UnitsOf(files[index])) {
        plan_.units.push_back({.file = index, .region = unit, .depth = files[index].max_depth(unit.extent)});
        if (IsMatchable(unit)) kinds_.try_emplace({unit.kind, unit.extent.size}, NumbersOf(unit));
      }
    }
    plan_.base_files = std::move(base_files);
    for (uint32_t index = 0; index < plan_.base_files.size(); ++index)
      AddBase(plan_.own_files + index, plan_.base_files[index].sketched);
  }

  Plan Finish() && {
    // Match every tensor against the existing files in parallel, since those files do not change. Matching tensors
    // against each other within the new pack must be sequential, and comes afterwards.
    from_bases_.resize(plan_.units.size());
    ParallelFor(plan_.units.size(), job_.threads, [&](size_t index) {
      PlannedUnit& unit = plan_.units[index];
      if (!IsMatchable(unit.region)) return;
      unit.sketch = SketchOf(unit.region, *files_[unit.file].content, job_.read);
      unit.landmarks = LandmarksOf(unit.region, *files_[unit.file].content, job_.read);
      from_bases_[index] = BestCandidateOf(unit, base_sketches_.Find(*unit.sketch, NumbersOf(unit.region)));
    });
    // Plan the most precise types first, so that less precise ones can be predicted from them.
    std::map<std::pair<int, uint32_t>, std::vector<size_t>> batches;
    for (size_t index = 0; index < plan_.units.size(); ++index) {
      const PlannedUnit& unit = plan_.units[index];
      if (unit.sketch) batches[{-BitsOfUnit(unit), unit.file}].push_back(index);
    }
    for (const auto& [order, batch] : batches) ChooseForAll(batch);
    FindFilesWithSameStart();
    return std::move(plan_);
  }

 private:
  static int BitsOfUnit(const PlannedUnit& unit) {
    if (!unit.landmarks.empty()) return BitsOf(unit.landmarks.front());
    return TraitsOf(ElementTypeOf(*unit.region.dtype).value_or(ElementType::Byte)).bits;
  }

  const Source& ContentOf(uint32_t file) const {
    return file < files_.size() ? *files_[file].content : *plan_.base_files[file - files_.size()].sketched.content;
  }

  void AddBase(uint32_t number, const SketchedFile& file) {
    for (const SketchedFile::Unit& unit : file.units) {
      const auto kind = kinds_.find({unit.region.kind, unit.region.extent.size});
      if (unit.sketch && kind != kinds_.end() && MayReferTo(unit.depth))
        base_sketches_.Add({number, &*unit.sketch, unit.depth}, kind->second);
    }
    file.AddAsSources(finder_, number);
  }

  // Delta-encodes a sample of `unit` against `delta_base`, and returns the ratio of encoded to original size.
  double ShareOfDifference(const PlannedUnit& unit, const DeltaBase& delta_base) const {
    const Bytes window = ContentOf(unit.file).Read(WindowOf(unit.region.extent), job_.read);
    const Bytes other = ContentOf(delta_base.file).Read(WindowOf(delta_base.sketch->extent), job_.read);
    const size_t size = EncodeDifference(window.span(), other.span(), unit.region.dtype, Goal::kSmallest).size();
    return static_cast<double>(size) / static_cast<double>(window.size());
  }

  // Returns the best of `candidates`, as a list of one. The list is empty if every candidate would make the delta chain
  // too deep. In a tie, the newest candidate wins.
  std::vector<SketchMatch> BestCandidateOf(const PlannedUnit& unit, std::vector<SketchMatch> candidates) const {
    std::erase_if(candidates, [&](const SketchMatch& one) {
      return one.delta_base.depth >= unit.depth || !MayReferTo(one.delta_base.depth);
    });
    if (candidates.empty()) return {};
    std::ranges::reverse(candidates);
    std::ranges::stable_sort(candidates, {}, ScoreOf);
    size_t close = 1;
    while (close < std::min(candidates.size(), kMaxTrials) &&
           ScoreOf(candidates[close]) <= kScoreTolerance * ScoreOf(candidates.front())) {
      ++close;
    }
    if (close == 1) return {candidates.front()};
    std::vector<double> sizes;
    for (const SketchMatch& one : std::span(candidates).first(close))
      sizes.push_back(WithDepthPenalty(ShareOfDifference(unit, one.delta_base), one.delta_base.depth));
    return {candidates[std::ranges::min_element(sizes) - sizes.begin()]};
  }

  // Plans a batch of tensors from one file. `batch` holds their indices in `plan_.units`. Tensors in one batch are
  // never predicted from each other. A source's chain depth must be known first, and this call is what decides the
  // depths.
  void ChooseForAll(std::span<const size_t> batch) {
    for (const size_t index : batch) {
      const PlannedUnit& unit = plan_.units[index];
      const bool has_delta_base =
          !from_bases_[index].empty() || !own_sketches_.Find(*unit.sketch, NumbersOf(unit.region)).empty();
      finder_.AddTarget({unit.file, &ContentOf(unit.file), &unit.region, unit.landmarks, unit.depth, has_delta_base,
                         files_[unit.file].needs_finer_sources});
    }
    finder_.Search();
    std::vector<std::optional<PlannedPrediction>> predictions = finder_.TakePredictions();
    for (size_t at = 0; at < batch.size(); ++at) {
      PlannedUnit& unit = plan_.units[batch[at]];
      unit.prediction = std::move(predictions[at]);
      Choose(unit, std::move(from_bases_[batch[at]]));
      for (const Landmark& landmark : unit.landmarks)
        finder_.AddSource({unit.file, &ContentOf(unit.file), landmark, unit.depth});
    }
  }

  void Choose(PlannedUnit& unit, std::vector<SketchMatch> candidates) {
    const Numbers numbers = NumbersOf(unit.region);
    int depth = 1;
    for (const SketchMatch& own : own_sketches_.Find(*unit.sketch, numbers)) {
      // Equal samples mean that `own`, an earlier tensor in this pack, may be identical to `unit`. The writer reuses a
      // chunk only if the chunk is within the depth limit of `unit`, so raise that limit to the depth of `own`.
      if (own.bits == 0 && own.delta_base.depth <= unit.depth) depth = std::max(depth, own.delta_base.depth);
      candidates.push_back(own);
    }
    for (const SketchMatch& best : BestCandidateOf(unit, std::move(candidates))) {
      if (unit.prediction &&
          IsBetter(*unit.prediction, ShareOfDifference(unit, best.delta_base), best.delta_base.depth))
        break;
      unit.prediction.reset();
      unit.reference = best.delta_base;
      depth = std::max(depth, best.delta_base.depth + 1);
      NoteUseful(best.delta_base.file);
    }
    if (unit.prediction) {
      depth = std::max(depth, kDepthOfPrediction + unit.prediction->source_depth);
      for (const Segment& segment : unit.prediction->segments) NoteUseful(segment.from.file);
    }
    unit.depth = depth;
    own_sketches_.Add({unit.file, &*unit.sketch, depth}, numbers);
  }

  void NoteUseful(uint32_t file) {
    if (file >= files_.size()) plan_.useful_base_files.insert(file - files_.size());
  }

  // Adds to `useful_base_files` each file that has the same size and first chunk as a file being packed. This finds
  // files such as tokenizers, which have no tensors to match but are often identical.
  void FindFilesWithSameStart() {
    std::multimap<uint64_t, uint32_t> by_size;
    for (uint32_t index = 0; index < plan_.base_files.size(); ++index) {
      if (plan_.base_files[index].plain != nullptr) continue;
      const Manifest::File& record = plan_.base_files[index].in_pack();
      if (record.sha256 && record.sketches.empty()) by_size.emplace(record.chunks.size(), index);
    }
    for (const FileToPack& file : files_) {
      const auto [first, last] = by_size.equal_range(file.content->size());
      if (file.link || file.content->size() < kMinToCopy || first == last) continue;
      const Digest start =
          LeafHash(file.content->Read(UnitsOf(file).front().extent.Overlap({0, kChunkSize}), job_.read).span());
      std::optional<std::pair<int, uint32_t>> shallowest;
      for (auto same = first; same != last; ++same) {
        const BaseFile& other = plan_.base_files[same->second];
        const Chunk& chunk = other.file.pack->manifest().chunks[other.in_pack().chunks.numbers().front()];
        const std::pair option{other.file.pack->DepthOf(other.file.file, {0, chunk.size}).value_or(kMaxChainDepth),
                               same->second};
        if (chunk.plain_hash == start) shallowest = std::min(shallowest.value_or(option), option);
      }
      if (shallowest) plan_.useful_base_files.insert(shallowest->second);
    }
  }

  const std::vector<FileToPack>& files_;
  Job& job_;
  Plan plan_;
  // The numeric format of the tensors being packed, keyed by Region::kind and size in bytes.
  std::map<std::pair<uint64_t, uint64_t>, Numbers> kinds_;
  SketchIndex base_sketches_;
  SketchIndex own_sketches_;
  // For each of `plan_.units`, its best delta base outside the new pack, if any.
  std::vector<std::vector<SketchMatch>> from_bases_;
  SourceFinder finder_;
};

// Adds to `work` every chunk that `part` overlaps. This must count exactly as the reader does in Contents::Resolve. The
// reader refuses a pack if the work for any chunk exceeds the limit.
void AddWork(const Plan& plan, const Part& part, PredictionWork& work) {
  const Extent needed = part.extent();
  if (part.file >= plan.own_files) {
    const BaseFile& base = plan.base_files[part.file - plan.own_files];
    if (base.plain != nullptr) return work.Add(needed.size);
    for (const Block& block : base.in_pack().chunks.Overlapping(needed)) work.Add(block.extent.size);
    return;
  }
  const auto end_of = [](const PlannedUnit& unit) { return std::pair(unit.file, unit.region.extent.end()); };
  const Extent unit =
      std::ranges::upper_bound(plan.units, std::pair(part.file, needed.offset), {}, end_of)->region.extent;
  for (uint64_t at = needed.offset - (needed.offset - unit.offset) % kChunkSize; at < needed.end(); at += kChunkSize)
    work.Add(unit.Overlap({at, kChunkSize}).size);
}

}  // namespace

std::optional<PieceParts> Plan::PartsOf(const PlannedUnit& unit, Extent piece) const {
  if (!unit.prediction) return std::nullopt;
  std::optional<PieceParts> parts = PieceParts::Of(unit.prediction->segments, unit.region, piece);
  if (!parts) return std::nullopt;
  PredictionWork work;
  for (const Part& part : parts->parts) {
    if (part.type != ElementType::Zero) AddWork(*this, part, work);
  }
  return work.is_allowed() ? parts : std::nullopt;
}

Plan MakePlan(const std::vector<FileToPack>& files, const Bases& bases, Runtime& runtime, Job& job) {
  return Planner(files, ListBaseFiles(bases, runtime, job), job).Finish();
}

}  // namespace tensormount::pack
