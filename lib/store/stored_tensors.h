#pragma once

// Opens a stored file as a model, so that other files can be coded against its tensors.

#include "pack/write/sketched_file.h"

namespace tensormount::store {

// Opens the single file in a stored pack. Its tensors are listed only if it can be parsed without sibling files.
pack::FileToPack OpenStoredFile(const Folder& files, const Runtime& runtime);

pack::SketchedFile SketchStoredFile(const pack::Pack& pack, Runtime& runtime);

}  // namespace tensormount::store
