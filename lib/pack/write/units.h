#pragma once

// Divides files into units for packing. A unit is one large tensor, a run of small ones, or other data.

#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "pack/format/manifest.h"

namespace tensormount::pack {

// The tensor of scales that belongs to an FP8 tensor.
struct TileScales {
  SourcePtr data;
  const DType* dtype = nullptr;
  Scaling::Tiles tiles;
};

// A range of a file that holds elements of one type or, if `dtype` is null, non-tensor data.
struct Region {
  Extent extent;
  const DType* dtype = nullptr;
  // A hash of the type and shape. A tensor and its delta base must have the same `kind`.
  uint64_t kind = 0;
  bool is_mixed = false;  // The region holds several small tensors.
  // `row` is the number of elements in a row. `matrix` is the number of elements in each matrix of a 3-D tensor. Each
  // is 0 if not applicable.
  uint32_t row = 0;
  uint64_t matrix = 0;
  std::shared_ptr<const TileScales> scales;
};
uint64_t KindOf(const DType& dtype, std::string_view shape);

struct FileToPack {
  std::string path;
  SourcePtr content;
  std::optional<Stamp> stamp;
  std::optional<uint32_t> link;  // If this file is a link, the index of the earlier file that has its contents.
  // The file's original absolute path. Set only for packs that the `shrink` command keeps in its store.
  std::string origin;
  // Returns the highest chain depth (see manifest.h) allowed for a chunk in the given range.
  std::function<int(Extent)> max_depth = [](Extent) { return kMaxChainDepth; };
  // If true, the file must not be predicted from a lower-precision copy of its weights.
  bool needs_finer_sources = false;
  std::vector<Region> tensors;  // In any order. They may overlap, and need not cover the file.
  // Which bytes a reader needs in order to open the model in this file. The pack stores those bytes twice, in case of
  // damage. kEnds means the start of the file and the non-tensor data near its end. kAllButTensors means the start of
  // the file and all non-tensor data.
  enum class Needed { kNothing, kEnds, kAllButTensors } needed = Needed::kNothing;
};

// Divides the whole file into regions, each of which is later cut into chunks from its own start. A large tensor has a
// region to itself, so that it yields the same chunks in any pack. Adjacent small tensors share a region.
std::vector<Region> UnitsOf(const FileToPack& file);
// Whether `unit` holds enough tensor data to be sampled, and so may be stored as a delta from a similar tensor.
bool IsMatchable(const Region& unit);

// The byte ranges that are needed to open the model in `file`. The pack stores these ranges twice.
std::vector<Extent> HeaderRangesOf(const FileToPack& file);

}  // namespace tensormount::pack
