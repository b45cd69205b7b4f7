#pragma once

// Builds the directory tree that a mount shows for one model.

#include <memory>

#include "open/opened.h"
#include "tree/node.h"
#include "tree/views/view.h"

namespace tensormount {

// Returns the root directory that a mount shows for one model. The directory keeps the model alive.
DirectoryPtr MakeTree(const OpenedPtr& opened, const std::vector<const View*>& views, Runtime& runtime);

}  // namespace tensormount
