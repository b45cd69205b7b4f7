#pragma once

#include "source/folder.h"
#include "source/runtime.h"

// Which of a folder's models it stands for.
namespace tensormount {

// ChooseModel's error for a folder with no clear answer.
Error SeveralModels(const Folder& folder, std::span<const std::string> names);

// A model within a folder.
struct ChosenModel {
  Path subfolder;
  std::optional<std::string> file;  // None for the checkpoint that the subfolder's files are together.
};

// The one that a folder stands for, perhaps in its latest step. Reports the choice if there was one, and throws if
// there is no clear answer.
ChosenModel ChooseModel(const FolderPtr& folder, Runtime& runtime);

// What ChooseModel has to choose from. A side file is one like a trainer's settings, or a lone array.
enum class Holding { kNothing, kSideFiles, kModel };
Holding HoldingOf(const FolderPtr& folder, Runtime& runtime);

}  // namespace tensormount
