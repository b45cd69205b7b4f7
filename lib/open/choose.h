#pragma once

// Chooses which model to open when the user names a folder.

#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount {

// ChooseModel's error for a folder with no clear answer.
Error SeveralModels(const Folder& folder, std::span<const std::string> names);

// A model within a folder.
struct ChosenModel {
  Path subfolder;
  std::optional<std::string> file;  // Empty if the model is a checkpoint made of all the subfolder's files.
};

// Chooses the model to open when the user names a folder. That may be in the subfolder of the latest training step.
// Reports the choice if there were alternatives, and throws if there is no clear answer.
ChosenModel ChooseModel(const FolderPtr& folder, Runtime& runtime);

// The best that a folder offers ChooseModel. Examples of side files are a trainer's settings or a lone array.
enum class FolderContents { kNothing, kSideFiles, kModel };
FolderContents ClassifyFolder(const FolderPtr& folder, Runtime& runtime);

}  // namespace tensormount
