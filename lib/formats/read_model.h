#pragma once

// Reads a model from one file, or from a set of shards.

#include <functional>
#include <string>
#include <vector>

#include "formats/format.h"

namespace tensormount {

// Reads `input`, and the rest of its shard set if its content or its name identifies one.
Model ReadModel(const Input& input);
// Like ReadModel, but does not infer a shard set from a name like x-00001-of-00003.ext.
Model ReadShard(const Input& input);

// The names of all shards that a name like x-00001-of-00003.ext implies, or an empty list if any is missing.
std::vector<std::string> NumberedSet(const Folder& folder, const std::string& name);
// Reads the shard that `index` lists as `name`.
Model ReadListedShard(const Input& index, const std::string& name);
// A check that reads every member of an archive, so that `verify` covers members that files/ does not show.
Check CheckOfMembers(const FolderPtr& members);

// Appends to `first` the models that read(0) to read(count - 1) return. They are read concurrently, which matters on
// remote storage.
Model ReadShards(const Input& leader, Model first, size_t count, const std::function<Model(size_t)>& read);
// Reads a shard set whose files all have the format of `one`. `names` includes `one`.
Model ReadSiblings(const Input& one, const std::vector<std::string>& names,
                   const std::function<Model(const Input&, size_t)>& read);

}  // namespace tensormount
