#pragma once

// Directories that show original files, such as files/ in a mount.

#include "source/folder.h"
#include "tree/node.h"

namespace tensormount {

// `folder` as a directory, under its own names. Each level is listed when first used.
DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data);

// The same for a local folder, which may hold anything. A file that is among `open_files` is served from that open
// source, so that it has the same bytes as the tensors.
DirectoryPtr LocalFilesDirectory(FolderPtr folder, std::span<const ModelFile> open_files);

// The files beside a model's config.json, including any changes that passes have made. If the folder cannot be listed,
// only the files with standard names are shown.
DirectoryPtr ConfigurationDirectory(const Configuration& configuration);

}  // namespace tensormount
