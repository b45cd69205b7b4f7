#pragma once

#include <optional>
#include <string>

#include "open/open.h"
#include "pack/pack.h"

namespace tensormount {

// Where a SOURCE leads: a folder, or one file in it. A pack is a folder.
struct Place {
  FolderPtr folder;
  std::string file;
  std::optional<pack::Pack> pack;  // The one that `folder` lies in.
  Attributes pack_attributes;
};

// Follows what the user typed, a Hugging Face cache's refs/main, and `options.model`.
Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime);

// models--org--name holds a snapshot for each revision that was downloaded. Any other folder comes back as it is.
FolderPtr EnterSnapshot(const FolderPtr& folder);

// Where the rest of a set is.
FolderPtr ShardsFolder(const Place& place, const OpenOptions& options, Runtime& runtime);

// If the file is a shard of a pack, steps inside and returns true.
bool EnterPack(Place& place, const OpenOptions& options, Runtime& runtime);

}  // namespace tensormount
