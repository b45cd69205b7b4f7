#pragma once

#include <optional>
#include <string>

#include "formats/flat/tables.h"

namespace tensormount::flat {

// A FlatGraph's operations as a JSON array, one to a line. None if it has none, or they are in no layout we know.
std::optional<std::string> NodesAsJson(Tables& tables, const Table& graph, bool from_2018);

}  // namespace tensormount::flat
