#pragma once

#include "source/folder.h"
#include "source/runtime.h"

// Which of a folder's models it stands for.
namespace tensormount {

// ChooseModel's error for a folder with no clear answer.
Error SeveralModels(const Folder& folder, std::span<const std::string> names);

// The file to open for a folder, perhaps in its latest step, or kCheckpoint. Reports the choice if there was one, and
// throws if there is no clear answer.
std::string ChooseModel(const FolderPtr& folder, Runtime& runtime);

// What ChooseModel has to choose from. A side file is one like a trainer's settings, or a lone array.
enum class Holding { kNothing, kSideFiles, kModel };
Holding HoldingOf(const FolderPtr& folder, Runtime& runtime);

}  // namespace tensormount
