#pragma once

// Finds the models in a zip or tar of files.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

inline constexpr uint64_t kDeepestArchive = 3;

// Returns null unless the file is a zip or tar of files.
FolderPtr OpenArchive(const FolderPtr& folder, const std::string& name, Runtime& runtime);

// Returns the archive's only folder that has a model, ignoring folders nested inside it. Throws if there is none, and
// throws kSeveralModels if there are several.
FolderPtr FindModelFolder(const FolderPtr& archive, Runtime& runtime);

}  // namespace tensormount
