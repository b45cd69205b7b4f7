#pragma once

#include <memory>

#include "model/model.h"
#include "tree/node.h"

namespace tensormount {

// The directory that a mount of `model` shows. It keeps the model alive.
DirectoryPtr MakeTree(std::shared_ptr<const Model> model);

}  // namespace tensormount
