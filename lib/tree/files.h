#pragma once

// Directories that show a model's files unconverted, such as the files/ directory of a mount.

#include "source/folder.h"
#include "tree/node.h"

namespace tensormount {

// Presents `folder` as a directory, with the same file names. Each subfolder is listed when it is first used.
DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data);

// Like FilesDirectory, but for a local folder, which may also hold files unrelated to the model. `open_files` are the
// model's files that are already open. The directory reuses those, so that they match the served tensors even if a file
// has since been replaced on disk.
DirectoryPtr LocalFilesDirectory(FolderPtr folder, std::span<const ModelFile> open_files);

// Returns a directory of the files beside a model's config.json, with any edits made by options such as lora or
// dequantize. If the folder cannot be listed, only the files with standard names are shown.
DirectoryPtr ConfigurationDirectory(const Configuration& configuration);

}  // namespace tensormount
