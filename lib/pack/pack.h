#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::pack {

// An open .tmpack.
struct Pack {
  FolderPtr files;  // What was packed. Each chunk is checked before it is decoded.
  std::vector<ModelFile> shards;
  std::vector<Check> checks;  // Of the headers and the spare manifest.
};

// Whether either end of `file` says that it is a shard of a pack.
bool IsPack(const Source& file);

// Whether it says that it is a shard other than the first.
bool IsLaterShard(const Source& file);
// The name of the first shard of the pack that `name` belongs to.
std::string FirstShardOf(const Source& file, const std::string& name);

// Whether `name` is one that a later shard of the pack `first` could have.
bool HasNameOfLaterShard(const std::string& name, const std::string& first, bool only_interim);

// `first` is the shard called `name`, and the rest are looked for in `folder`. With `salvage`, a shard that is missing,
// cut or swapped only makes its own chunks fail.
Pack OpenPack(const SourcePtr& first, const std::string& name, const Folder& folder, bool salvage, Runtime& runtime);

}  // namespace tensormount::pack
