#pragma once

#include "source/folder.h"
#include "source/runtime.h"

// Finding the models in a zip or tar of files.
namespace tensormount {

inline constexpr uint64_t kDeepestArchive = 3;

// Null unless the file is such an archive.
FolderPtr OpenArchive(const FolderPtr& folder, const std::string& name, Runtime& runtime);

// The one folder in it that has a model, not counting those below such a folder. Throws if there is none, or
// kSeveralModels.
FolderPtr FindModelFolder(const FolderPtr& archive, Runtime& runtime);

}  // namespace tensormount
