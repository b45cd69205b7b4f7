#pragma once

// Directories that show a model's files as they are, such as files/ in a mount.

#include "source/folder.h"
#include "tree/node.h"

namespace tensormount {

// Presents `folder` as a directory, with the same file names. Each subfolder is listed when it is first used.
DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data);

// Like FilesDirectory, but for a local folder, which may also hold unrelated files. A file that is in `open_files` is
// not opened again, so its bytes stay consistent with the tensors that are served from it.
DirectoryPtr LocalFilesDirectory(FolderPtr folder, std::span<const ModelFile> open_files);

// Returns a directory of the files beside a model's config.json, with any edits made by options such as lora or
// dequantize. If the folder cannot be listed, only the files with standard names are shown.
DirectoryPtr ConfigurationDirectory(const Configuration& configuration);

}  // namespace tensormount
