#pragma once

// Checks the tensor names and globs that the user gives, and suggests corrections.

#include "model/model.h"

namespace tensormount {

// The remedy for a name or glob that matches no tensor: a close name, a wider glob, or an example of the model's names.
std::string SuggestTensorName(const Model& model, const std::string& typed);

// Whether the name of any tensor passes the test. A skipped tensor counts.
bool HasTensorNamed(const Model& model, const std::function<bool(const std::string&)>& matches);

// Throws unless `glob` matches a tensor. A skipped tensor counts, and "*" is accepted even for an empty model.
void RequireMatchingTensor(const Model& model, const std::string& glob);

// A tensor's module, with layer numbers replaced by a star: "layers.*.mlp.up" for "layers.3.mlp.up.weight".
std::string FoldedModuleOf(std::string_view name);

}  // namespace tensormount
