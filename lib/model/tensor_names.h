#pragma once

// Checks the tensor names and globs that the user gives, and suggests corrections.

#include "model/model.h"

namespace tensormount {

// Returns advice for the user when `typed`, a name or glob, matches no tensor. The advice is a similar name, a name
// that contains `typed`, or an example of the model's names.
std::string SuggestTensorName(const Model& model, const std::string& typed);

// Whether `matches` accepts the name of any tensor, including tensors that were skipped.
bool HasTensorNamed(const Model& model, const std::function<bool(const std::string&)>& matches);

// Throws unless `glob` matches some tensor, which may be a skipped one. "*" is accepted even for an empty model.
void RequireMatchingTensor(const Model& model, const std::string& glob);

// A tensor's module, with layer numbers replaced by a star: "layers.*.mlp.up" for "layers.3.mlp.up.weight".
std::string FoldedModuleOf(std::string_view name);

}  // namespace tensormount
