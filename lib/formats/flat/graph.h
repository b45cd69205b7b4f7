#pragma once

#include "formats/flat/tables.h"
#include "graph_generated.h"
#include "model/model.h"

namespace tensormount::flat {

// Whether `root` has variables, all sound and named. Nothing else tells a graph from a ModelContainer.
bool IsGraph(Tables& tables, const Table& root);

// A variable, or a piece of updater state.
struct NamedArray {
  std::string name;
  const fb::FlatArray* array = nullptr;
  const fb::FlatVariable* variable = nullptr;  // Null for updater state and in the 2018 layout.
};
using ArrayReader = std::function<void(const NamedArray&, Model&)>;

// The tensors and metadata of a FlatGraph. What its arrays mean depends on the file around it.
Model ReadGraph(Tables& tables, const Table& graph, const ArrayReader& add);
// For arrays in dialect A.
Model ReadGraph(Tables& tables, const Table& graph, Runtime& runtime);

}  // namespace tensormount::flat
