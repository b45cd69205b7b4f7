#pragma once

// Opens a stored file as a model, so that other files can be stored as differences from its tensors.

#include "pack/write/sketched_file.h"

namespace tensormount::store {

// Opens the single file that a store's pack contains. The result lists the file's tensors only if the file can be
// parsed on its own, without other files of the model.
pack::FileToPack OpenStoredFile(const Folder& files, const Runtime& runtime);

pack::SketchedFile SketchStoredFile(const pack::Pack& pack, Runtime& runtime);

}  // namespace tensormount::store
