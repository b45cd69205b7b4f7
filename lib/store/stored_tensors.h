#pragma once

#include "pack/write/sketched_file.h"

// A file of the store as a model, which others can be coded against.
namespace tensormount::store {

// The one file of a stored pack, with its tensors if it opens by itself.
pack::FileToPack OpenStoredFile(const Folder& files, const Runtime& runtime);

pack::SketchedFile SketchStoredFile(const pack::Pack& pack, Runtime& runtime);

}  // namespace tensormount::store
