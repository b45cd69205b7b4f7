#include "pack/write/catalogue.h"

namespace tensormount::pack {
namespace {

constexpr uint64_t kSketchesPerFile = 32;
constexpr double kLeastGain = 0.01;  // Of the file's size.

// What one base has for one unit.
struct Offer {
  size_t unit;
  double score;
  double elements;  // That it stands for.
};

double GainInBytes(std::span<const Offer> offers, std::span<const double> scores) {
  double bits = 0;
  for (const auto& [unit, score, elements] : offers) {
    if (score * kCloseCall < scores[unit]) bits += (scores[unit] - score) * elements;
  }
  return bits / 8;
}

}  // namespace

Summary Summary::Of(const SketchedFile& file) {
  Summary summary{file.content->size() / kSketchesPerFile + 1, file.Fingerprint()};
  uint64_t next = 0;
  for (const SketchedFile::Unit& unit : file.units) {
    if (!unit.sketch || unit.cost == kHighestCost || unit.region.extent.end() <= next) continue;
    next = RoundUp(unit.region.extent.end(), summary.stride);
    summary.samples.push_back({*unit.sketch, unit.cost});
  }
  return summary;
}

void Catalogue::Add(uint32_t number, Summary summary) {
  const Summary& kept = summaries_.emplace(number, std::move(summary)).first->second;
  for (const auto& [sketch, cost] : kept.samples)
    waiting_[{sketch.kind, sketch.extent.size}].push_back({number, &sketch, static_cast<int>(cost)});
  by_fingerprint_.try_emplace(kept.fingerprint, number);
}

std::optional<uint32_t> Catalogue::FindTwin(const SketchedFile& file) const {
  const auto twin = by_fingerprint_.find(file.Fingerprint());
  return twin == by_fingerprint_.end() ? std::nullopt : std::optional(twin->second);
}

std::vector<Likeness> Catalogue::Find(const SketchedFile::Unit& unit) {
  if (!unit.sketch) return {};
  const Numbers numbers = NumbersOf(unit.region);
  if (const auto waiting = waiting_.extract({unit.region.kind, unit.region.extent.size})) {
    for (const Relative& relative : waiting.mapped()) relatives_.Add(relative, numbers);
  }
  return relatives_.Find(*unit.sketch, numbers);
}

// Each base is judged over all its offers, and only by what it adds to those before it. So a run of near copies gives
// one or two, and a model that was sharded otherwise gives each shard.
std::vector<uint32_t> Catalogue::ChooseBases(const SketchedFile& file) {
  std::map<uint32_t, std::vector<Offer>, std::greater<>> offers;  // Of equals the newest wins.
  std::vector<double> scores;
  for (const SketchedFile::Unit& unit : file.units) {
    const double width = NumbersOf(unit.region).width;
    for (const Likeness& likeness : Find(unit)) {
      const uint64_t bytes = std::max(unit.region.extent.size, summaries_.at(likeness.relative.file).stride);
      offers[likeness.relative.file].push_back({scores.size(), ScoreOf(likeness), static_cast<double>(bytes) / width});
    }
    scores.push_back(Weighed(8 * width, {.cost = kHighestCost}));  // Worse than any relative.
  }
  std::vector<uint32_t> bases;
  const auto gain = [&](const auto& base) { return GainInBytes(base.second, scores); };
  for (auto best = std::ranges::max_element(offers, {}, gain);
       best != offers.end() && gain(*best) > kLeastGain * static_cast<double>(file.content->size());
       best = std::ranges::max_element(offers, {}, gain)) {
    bases.push_back(best->first);
    for (const Offer& offer : best->second) scores[offer.unit] = std::min(scores[offer.unit], offer.score);
  }
  return bases;
}

}  // namespace tensormount::pack
