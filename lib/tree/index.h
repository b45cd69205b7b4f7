#pragma once

// Generates a mount's index.json and index.tsv.

#include <span>
#include <string>

#include "model/model.h"
#include "tree/names.h"

namespace tensormount {

// Returns the text of index.json, with one line for each tensor whose index is in `selection`. `names` has the file
// names of all the model's tensors. `hashes`, if given, has one hash for each selected tensor.
std::string IndexJson(const Model& model, const NameTable& names, std::span<const uint32_t> selection,
                      std::span<const Digest> hashes = {});
std::string IndexJson(const Model& model, const NameTable& names);

std::string IndexTsv(const Model& model, const NameTable& names);

}  // namespace tensormount
