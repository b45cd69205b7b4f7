#pragma once

// Reads the variables and metadata of a SameDiff FlatGraph.

#include "formats/flat/tables.h"
#include "graph_generated.h"
#include "model/model.h"

namespace tensormount::flat {

// Whether `root` is a graph rather than a ModelContainer. Neither format has a magic number. So `root` counts as a
// graph if it has a non-empty list of variables, and every variable is valid and has a name.
bool IsGraph(Tables& tables, const Table& root);

// The array of a graph variable, or of the state of an updater (SameDiff's word for an optimiser).
struct NamedArray {
  std::string name;
  const fb::FlatArray* array = nullptr;
  const fb::FlatVariable* variable = nullptr;  // Null for optimiser state, and for graphs in the 2018 layout.
};
using ArrayReader = std::function<void(const NamedArray&, Model&)>;

// Reads the tensors and metadata of a FlatGraph. `add` decodes each array, since the encoding depends on the enclosing
// file format.
Model ReadGraph(Tables& tables, const Table& graph, const ArrayReader& add);
// Like the overload above, but decodes each array with AddArray.
Model ReadGraph(Tables& tables, const Table& graph, Runtime& runtime);

}  // namespace tensormount::flat
