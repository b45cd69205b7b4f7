#include "pack/write/sketched_file.h"

#include "base/threads.h"
#include "pack/read/family.h"

namespace tensormount::pack {

SketchedFile SketchedFile::Of(const FileToPack& file, const Job& job) {
  SketchedFile sketched{file.content};
  for (const Region& region : UnitsOf(file)) sketched.units.push_back({region});
  ParallelFor(sketched.units.size(), job.threads, [&](size_t index) {
    Unit& unit = sketched.units[index];
    if (IsMatchable(unit.region)) unit.sketch = SketchOf(unit.region, *file.content, job.read);
  });
  return sketched;
}

SketchedFile SketchedFile::Of(const Pack& pack) {
  const Contents& contents = pack.family->root();
  const Manifest::File& file = contents.manifest().files.front();
  SketchedFile sketched{pack.files->Open(file.path)};
  for (const Sketch& sketch : file.sketches) {
    sketched.units.push_back({{sketch.extent, nullptr, sketch.kind}, sketch, contents.HighestCost(0, sketch.extent)});
  }
  return sketched;
}

uint64_t SketchedFile::Fingerprint() const {
  uint64_t hash = content->size();
  for (const Unit& unit : units) hash = unit.sketch ? FastHash(unit.sketch->sample, hash) : hash;
  return hash;
}

}  // namespace tensormount::pack
