#pragma once

#include <deque>

#include "pack/pack.h"
#include "pack/read/family.h"
#include "pack/write/relatives.h"
#include "source/stream.h"

// Chooses what each tensor is coded against, before any is.
namespace tensormount::pack {

// Less is not worth depending on a base for.
inline constexpr uint64_t kLeastToCopy = 16 * kKiB;

// Says where the tensors are in the files of a version 1 base, which does not record that.
using FindTensors = std::function<std::vector<FileToPack>(const FolderPtr&)>;

struct BaseFile {
  const Contents* pack;
  uint32_t index;
  SourcePtr content;

  const Manifest::File& record() const { return pack->manifest().files[index]; }
};

struct PlannedUnit {
  uint32_t file = 0;
  Region region;
  std::optional<Sketch> sketch;
  std::optional<Relative> reference;
  int cost = kHighestCost;  // None of its chunks may cost more, since later units count on that.
};

// Files are numbered as in a manifest: those being packed, and then `base_files`.
struct Plan {
  std::vector<PlannedUnit> units;  // In the order of the files.
  std::vector<BaseFile> base_files;
  std::set<uint32_t> useful_base_files;  // Those that have something in common with ours.
  std::deque<Sketch> made_sketches;      // For bases that have none.
};

Plan MakePlan(const std::vector<FileToPack>& files, const std::vector<Pack>& bases, const FindTensors& find_tensors,
              Runtime& runtime, Job& job);

}  // namespace tensormount::pack
