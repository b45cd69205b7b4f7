#include "pack/write/plan.h"

#include "base/threads.h"
#include "pack/codec/difference.h"
#include "pack/read/packed_file.h"

namespace tensormount::pack {
namespace {

constexpr size_t kMostTrials = 3;

class Planner {
 public:
  Planner(const std::vector<FileToPack>& files, Runtime& runtime, Job& job)
      : files_(files), runtime_(runtime), job_(job) {
    for (uint32_t index = 0; index < files.size(); ++index) {
      if (files[index].link) continue;
      for (const Region& unit : UnitsOf(files[index])) {
        plan_.units.push_back({.file = index, .region = unit, .cost = files[index].highest_cost(unit.extent)});
        if (IsMatchable(unit)) kinds_.try_emplace({unit.kind, unit.extent.size}, NumbersOf(unit));
      }
    }
  }

  void AddBase(const Pack& base, const FindTensors& find_tensors) {
    for (const std::shared_ptr<Contents>& member : base.family->members()) {
      if (!seen_.insert(member->shards().header().sha256).second) continue;
      const size_t first = plan_.base_files.size();
      for (uint32_t index = 0; index < member->manifest().files.size(); ++index) {
        const uint32_t target = member->manifest().files[index].link.value_or(index);
        plan_.base_files.push_back({member.get(), target, OpenPackedFile(base.family, *member, target, runtime_)});
        for (const Sketch& sketch : member->manifest().files[index].sketches) AddRelative(first + index, sketch);
      }
      if (member->shards().header().version == 1)
        SketchAll(first, find_tensors(FilesOf(base.family, *member, runtime_)));
    }
  }

  Plan Finish() && {
    // Bases do not change, so only the choice among our own has to go in order.
    std::vector<std::vector<Likeness>> from_bases(plan_.units.size());
    ParallelFor(plan_.units.size(), job_.threads, [&](size_t index) {
      PlannedUnit& unit = plan_.units[index];
      if (!IsMatchable(unit.region)) return;
      unit.sketch = SketchOf(unit.region, *files_[unit.file].content, job_.read);
      from_bases[index] = Narrowed(unit, in_bases_.Find(*unit.sketch, NumbersOf(unit.region)));
    });
    for (size_t index = 0; index < plan_.units.size(); ++index) {
      if (plan_.units[index].sketch) Choose(plan_.units[index], std::move(from_bases[index]));
    }
    FindFilesWithSameStart();
    return std::move(plan_);
  }

 private:
  const Source& ContentOf(uint32_t file) const {
    return file < files_.size() ? *files_[file].content : *plan_.base_files[file - files_.size()].content;
  }

  void AddRelative(size_t base_file, const Sketch& sketch) {
    const auto kind = kinds_.find({sketch.kind, sketch.extent.size});
    if (kind == kinds_.end()) return;
    const BaseFile& file = plan_.base_files[base_file];
    const int most = file.pack->HighestCost(file.index, sketch.extent);
    if (most == kHighestCost) return;
    in_bases_.Add({static_cast<uint32_t>(files_.size() + base_file), &sketch, most}, kind->second);
  }

  void SketchAll(size_t first, const std::vector<FileToPack>& files) {
    std::map<std::string_view, size_t> positions;
    for (size_t at = first; at < plan_.base_files.size(); ++at) positions[plan_.base_files[at].record().path] = at;
    std::vector<std::pair<size_t, Region>> wanted;
    for (const FileToPack& file : files) {
      const auto position = positions.find(file.path);
      for (const Region& unit : position == positions.end() ? std::vector<Region>() : UnitsOf(file)) {
        if (IsMatchable(unit) && kinds_.contains({unit.kind, unit.extent.size}))
          wanted.emplace_back(position->second, unit);
      }
    }
    ParallelInOrder(wanted.size(), job_.threads, [&](size_t index) -> OrderedStep {
      const size_t position = wanted[index].first;
      const Sketch sketch = SketchOf(wanted[index].second, *plan_.base_files[position].content, job_.read);
      return [=, this] { AddRelative(position, plan_.made_sketches.emplace_back(sketch)); };
    });
  }

  // The best of `candidates` that can be referred to, if any. Of equals the newest wins.
  std::vector<Likeness> Narrowed(const PlannedUnit& unit, std::vector<Likeness> candidates) const {
    std::erase_if(candidates, [&](const Likeness& one) { return one.relative.cost >= unit.cost; });
    if (candidates.empty()) return {};
    std::ranges::reverse(candidates);
    std::ranges::stable_sort(candidates, {}, ScoreOf);
    size_t close = 1;
    while (close < std::min(candidates.size(), kMostTrials) &&
           ScoreOf(candidates[close]) <= kCloseCall * ScoreOf(candidates.front())) {
      ++close;
    }
    if (close == 1) return {candidates.front()};
    const Bytes window = ContentOf(unit.file).Read(WindowOf(unit.region.extent), job_.read);
    std::vector<double> sizes;
    for (const Likeness& one : std::span(candidates).first(close)) {
      const Bytes other = ContentOf(one.relative.file).Read(WindowOf(one.relative.sketch->extent), job_.read);
      const size_t size = EncodeDifference(window.span(), other.span(), unit.region.dtype, Goal::kSmallest).size();
      sizes.push_back(Weighed(static_cast<double>(size), one.relative));
    }
    return {candidates[std::ranges::min_element(sizes) - sizes.begin()]};
  }

  void Choose(PlannedUnit& unit, std::vector<Likeness> candidates) {
    const Numbers numbers = NumbersOf(unit.region);
    int cost = 1;
    for (const Likeness& own : own_.Find(*unit.sketch, numbers)) {
      // It may be the very same, and then sharing its chunks is best, however deep they lie.
      if (own.bits == 0 && own.relative.cost <= unit.cost) cost = std::max(cost, own.relative.cost);
      candidates.push_back(own);
    }
    for (const Likeness& best : Narrowed(unit, std::move(candidates))) {
      unit.reference = best.relative;
      cost = std::max(cost, best.relative.cost + 1);
      if (best.relative.file >= files_.size()) plan_.useful_base_files.insert(best.relative.file - files_.size());
    }
    unit.cost = cost;
    own_.Add({unit.file, &*unit.sketch, cost}, numbers);
  }

  // Tokenizers and the like have no sketches, but are often the very same file.
  void FindFilesWithSameStart() {
    std::multimap<uint64_t, uint32_t> by_size;
    for (uint32_t index = 0; index < plan_.base_files.size(); ++index) {
      const Manifest::File& record = plan_.base_files[index].record();
      if (record.sha256 && record.sketches.empty()) by_size.emplace(record.chunks.size(), index);
    }
    for (const FileToPack& file : files_) {
      const auto [first, last] = by_size.equal_range(file.content->size());
      if (file.link || file.content->size() < kLeastToCopy || first == last) continue;
      const Digest start =
          LeafHash(file.content->Read(UnitsOf(file).front().extent.Overlap({0, kChunkSize}), job_.read).span());
      std::optional<std::pair<int, uint32_t>> cheapest;
      for (auto same = first; same != last; ++same) {
        const BaseFile& other = plan_.base_files[same->second];
        const Chunk& chunk = other.pack->manifest().chunks[other.record().chunks.numbers().front()];
        const std::pair option{other.pack->CostOf(other.index, {0, chunk.size}).value_or(kHighestCost), same->second};
        if (chunk.plain_hash == start) cheapest = std::min(cheapest.value_or(option), option);
      }
      if (cheapest) plan_.useful_base_files.insert(cheapest->second);
    }
  }

  const std::vector<FileToPack>& files_;
  Runtime& runtime_;
  Job& job_;
  Plan plan_;
  std::map<std::pair<uint64_t, uint64_t>, Numbers> kinds_;  // Ours, by kind and size.
  std::set<Digest> seen_;
  Relatives in_bases_;
  Relatives own_;
};

}  // namespace

Plan MakePlan(const std::vector<FileToPack>& files, const std::vector<Pack>& bases, const FindTensors& find_tensors,
              Runtime& runtime, Job& job) {
  Planner planner(files, runtime, job);
  for (const Pack& base : bases) planner.AddBase(base, find_tensors);
  return std::move(planner).Finish();
}

}  // namespace tensormount::pack
