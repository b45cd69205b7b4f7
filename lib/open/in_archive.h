#pragma once

// Finds the models inside a zip or tar archive.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

inline constexpr uint64_t kDeepestArchive = 3;

// Opens the file `name` as a folder if it is a zip or tar archive of ordinary files. Returns null for any other file.
FolderPtr OpenArchive(const FolderPtr& folder, const std::string& name, Runtime& runtime);

// Returns the one folder in the archive that contains a model. A model folder's own subfolders are not searched. Throws
// if there is no such folder, and throws kSeveralModels if there are several.
FolderPtr FindModelFolder(const FolderPtr& archive, Runtime& runtime);

}  // namespace tensormount
