#pragma once

#include <memory>

#include "model/model.h"
#include "tree/node.h"
#include "tree/views/view.h"

namespace tensormount {

// The directory that a mount of `model` shows. It keeps the model alive.
DirectoryPtr MakeTree(const std::shared_ptr<const Model>& model, const std::vector<const View*>& views,
                      Runtime& runtime);

}  // namespace tensormount
