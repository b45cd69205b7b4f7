#pragma once

// Presents a source as a different file.

#include "source/folder.h"

namespace tensormount {

// Serves `input` under another name, with the attributes and disk path of `entry`. It does not expose its backing.
SourcePtr Relabelled(const SourcePtr& input, std::string name, const FolderEntry& entry);

}  // namespace tensormount
