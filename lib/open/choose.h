#pragma once

// Chooses which model to open when the user names a folder.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// Returns the error for a folder that holds several models, `names`, none of which is clearly the main one.
Error SeveralModels(const Folder& folder, std::span<const std::string> names);

// A model within a folder.
struct ChosenModel {
  Path subfolder;
  // The model's file. Nullopt if the model is a checkpoint that consists of all the files in `subfolder`.
  std::optional<std::string> file;
};

// Chooses the model to open when the user names a folder. The model may be in a subfolder, such as that of the latest
// training step. Tells the user the choice if there were alternatives, and throws if there is no clear answer.
ChosenModel ChooseModel(const FolderPtr& folder, Runtime& runtime);

// What a folder contains: a model, only auxiliary files (such as a trainer's settings or a lone array), or nothing that
// can be opened.
enum class FolderContents { kNothing, kSideFiles, kModel };
FolderContents ClassifyFolder(const FolderPtr& folder, Runtime& runtime);

}  // namespace tensormount
