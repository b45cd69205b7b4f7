#pragma once

#include <span>
#include <string>

#include "model/model.h"
#include "tree/names.h"

namespace tensormount {

// index.json with the tensors at `selection`, one to a line. `names` are the stems of all the model's tensors.
// `hashes`, if given, go with the selection.
std::string IndexJson(const Model& model, const NameTable& names, std::span<const uint32_t> selection,
                      std::span<const Digest> hashes = {});
std::string IndexJson(const Model& model, const NameTable& names);

std::string IndexTsv(const Model& model, const NameTable& names);

}  // namespace tensormount
