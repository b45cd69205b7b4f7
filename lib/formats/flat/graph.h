#pragma once

// Reads the variables and metadata of a SameDiff FlatGraph.

#include "formats/flat/tables.h"
#include "graph_generated.h"
#include "model/model.h"

namespace tensormount::flat {

// Whether `root` has variables, all valid and named. Nothing else distinguishes a graph from a ModelContainer.
bool IsGraph(Tables& tables, const Table& root);

// A variable, or a piece of updater state.
struct NamedArray {
  std::string name;
  const fb::FlatArray* array = nullptr;
  const fb::FlatVariable* variable = nullptr;  // Null for updater state and in the 2018 layout.
};
using ArrayReader = std::function<void(const NamedArray&, Model&)>;

// Reads the tensors and metadata of a FlatGraph. `add` decodes each array, since the encoding depends on the enclosing
// file format.
Model ReadGraph(Tables& tables, const Table& graph, const ArrayReader& add);
// The same for arrays in the encoding that AddArray reads.
Model ReadGraph(Tables& tables, const Table& graph, Runtime& runtime);

}  // namespace tensormount::flat
