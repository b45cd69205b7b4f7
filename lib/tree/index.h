#pragma once

// Generates a mount's index.json and index.tsv.

#include <span>
#include <string>

#include "model/model.h"
#include "tree/names.h"

namespace tensormount {

// The text of index.json for the tensors at `selection`, one per line. `names` has the file stems of all the model's
// tensors. `hashes`, if given, has one hash for each selected tensor.
std::string IndexJson(const Model& model, const NameTable& names, std::span<const uint32_t> selection,
                      std::span<const Digest> hashes = {});
std::string IndexJson(const Model& model, const NameTable& names);

std::string IndexTsv(const Model& model, const NameTable& names);

}  // namespace tensormount
