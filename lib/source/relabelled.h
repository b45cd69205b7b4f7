#pragma once

#include "source/folder.h"

namespace tensormount {

// The bytes of `input`, as the file that `entry` describes, which messages call `name`.
SourcePtr Relabelled(const SourcePtr& input, std::string name, const FolderEntry& entry);

}  // namespace tensormount
