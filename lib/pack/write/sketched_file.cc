#include "pack/write/sketched_file.h"

#include <cmath>
#include <map>

#include "base/threads.h"
#include "pack/read/packed_file.h"

namespace tensormount::pack {

SketchedFile SketchedFile::Of(const FileToPack& file, const Job& job) {
  SketchedFile sketched{file.content};
  for (const Region& region : UnitsOf(file)) sketched.units.push_back({region});
  ParallelFor(sketched.units.size(), job.threads, [&](size_t index) {
    Unit& unit = sketched.units[index];
    if (IsMatchable(unit.region)) unit.sketch = SketchOf(unit.region, *file.content, job.read);
    unit.landmarks = LandmarksOf(unit.region, *file.content, job.read);
  });
  return sketched;
}

SketchedFile SketchedFile::Of(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack,
                              uint32_t file, Runtime& runtime) {
  const Manifest::File& record = pack.manifest().files[file];
  SketchedFile sketched{OpenForSampling(with_bases, pack, file, runtime)};
  auto landmark = record.landmarks.begin();
  for (const Sketch& sketch : record.sketches) {
    Unit& unit = sketched.units.emplace_back(
        Unit{{sketch.extent, nullptr, sketch.kind}, sketch, {}, pack.HighestDepth(file, sketch.extent)});
    for (; landmark != record.landmarks.end() && landmark->extent.end() <= sketch.extent.end(); ++landmark) {
      if (landmark->extent.offset >= sketch.extent.offset) unit.landmarks.push_back(*landmark);
    }
  }
  return sketched;
}

bool SketchedFile::lacks_landmarks() const {
  return !units.empty() && std::ranges::all_of(units, [](const Unit& unit) { return unit.landmarks.empty(); });
}

// Samples only tensors that are stored self-contained (depth 1). Sampling a delta would mean decoding several chunks.
void SketchedFile::TakeLandmarks(const FileToPack& tensors, const Job& job) {
  const std::vector<Region> regions = UnitsOf(tensors);
  ParallelFor(units.size(), job.threads, [&](size_t index) {
    Unit& unit = units[index];
    const auto region = std::ranges::lower_bound(regions, unit.region.extent, {}, &Region::extent);
    if (unit.depth == 1 && region != regions.end() && region->extent == unit.region.extent)
      unit.landmarks = LandmarksOf(*region, *content, job.read);
  });
}

uint64_t SketchedFile::Fingerprint() const {
  uint64_t hash = content->size();
  for (const Unit& unit : units) {
    if (unit.sketch) hash = FastHash(unit.sketch->sample, hash);
  }
  return hash;
}

void SketchedFile::AddAsSources(SourceFinder& finder, uint32_t number) const {
  for (const Unit& unit : units) {
    for (const Landmark& landmark : unit.landmarks) finder.AddSource({number, content.get(), landmark, unit.depth});
  }
}

// The dtype alone does not give a tensor's precision: an F32 tensor may hold upcast BF16 values. So this function
// samples the values of the largest tensor of each type, and applies the result to all tensors of that type.
double MeanBitsOf(const FileToPack& file, const ReadOptions& options) {
  // For each type: its total bytes, and its largest tensor.
  std::map<std::string_view, std::pair<uint64_t, Region>> types;
  for (const Region& tensor : file.tensors) {
    auto& [bytes, largest] = types[tensor.dtype->name];
    bytes += tensor.extent.size;
    if (tensor.extent.size > largest.extent.size) largest = tensor;
  }
  std::vector<Landmark> landmarks;
  for (auto& [name, type] : types) {
    auto& [bytes, largest] = type;
    largest.matrix = 0;
    for (const Landmark& landmark : LandmarksOf(largest, *file.content, options))
      landmarks.emplace_back(landmark).extent.size = bytes;
  }
  return MeanBitsOf(landmarks);
}

double MeanBitsOf(std::span<const Landmark> landmarks) {
  double bytes = 0;
  double sum = 0;
  for (const Landmark& landmark : landmarks) {
    bytes += static_cast<double>(landmark.extent.size);
    sum += static_cast<double>(landmark.extent.size) * BitsOf(landmark);
  }
  return landmarks.empty() ? 0 : std::round(4 * sum / bytes) / 4;
}

}  // namespace tensormount::pack
