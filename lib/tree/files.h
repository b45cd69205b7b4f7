#pragma once

#include "source/folder.h"
#include "tree/node.h"

namespace tensormount {

// `folder` as a directory, under its own names. Each level is listed when first used.
DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data);

// The same for a folder of this machine, which may hold anything. `open_files` stand for those of their names, so that
// they are what the tensors are read from.
DirectoryPtr LocalFilesDirectory(FolderPtr folder, std::span<const ModelFile> open_files);

// All that lies beside a model's config.json, with the changes that passes have made. Of a folder that cannot be listed
// it has the files with the usual names.
DirectoryPtr ConfigurationDirectory(const Configuration& configuration);

}  // namespace tensormount
