#pragma once

// Reads a model from one file, or from a set of shards.

#include <functional>
#include <string>
#include <vector>

#include "formats/format.h"

namespace tensormount {

// Reads the model in `input`. If the file's content or name shows that it is one shard of several, reads them all.
Model ReadModel(const Input& input);
// Like ReadModel, but does not infer a shard set from a name like x-00001-of-00003.ext.
Model ReadShard(const Input& input);

// For a name like x-00001-of-00003.ext, returns the names of all the shards, or an empty list if any is missing.
std::vector<std::string> NumberedSet(const Folder& folder, const std::string& name);
// Reads the shard that `index` lists as `name`.
Model ReadListedShard(const Input& index, const std::string& name);
// Returns a Check that reads every file in an archive. With this Check, the `verify` command also covers the files that
// the mount does not show in its files/ directory.
Check CheckOfMembers(const FolderPtr& members);

// Reads `count` shards by calling read(0) to read(count - 1). Merges the shards into `first` in that order, and returns
// the result. The calls run concurrently, which saves time on remote storage.
Model ReadShards(const Input& leader, Model first, size_t count, const std::function<Model(size_t)>& read);
// Reads the shards `names` with `read`, and merges them. `one` may be any shard of the set. Every shard must have the
// same format as `one`.
Model ReadSiblings(const Input& one, const std::vector<std::string>& names,
                   const std::function<Model(const Input&, size_t)>& read);

}  // namespace tensormount
