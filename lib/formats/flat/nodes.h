#pragma once

// Renders the operations of a SameDiff graph as JSON.

#include <optional>
#include <string>

#include "formats/flat/tables.h"

namespace tensormount::flat {

// Returns a JSON array with one operation on each line, or nullopt if there are none or their layout is unknown.
std::optional<std::string> NodesAsJson(Tables& tables, const Table& graph, bool from_2018);

}  // namespace tensormount::flat
