#pragma once

#include "formats/flat/tables.h"
#include "model/model.h"

namespace tensormount::flat {

// Whether `root` has variables, all sound and named. Nothing else tells a graph from a ModelContainer.
bool IsGraph(Tables& tables, const Table& root);

// The tensors and metadata of a FlatGraph whose arrays are in dialect A.
Model ReadGraph(Tables& tables, const Table& graph, Runtime& runtime);

}  // namespace tensormount::flat
