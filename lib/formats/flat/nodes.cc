#include "formats/flat/nodes.h"

#include "base/json.h"
#include "graph_generated.h"

namespace tensormount::flat {
namespace {

void AddUnlessEmpty(Json& object, const char* key, const auto& value) {
  if (!value.empty()) object[key] = value;
}

Json CommonFields(Tables& tables, const auto& node) {
  Json inputs = Json::array();
  for (const fb::Port* port : Elements(node.inputs())) inputs.push_back({port->node(), port->output()});
  Json json = {
      {"id", node.id()}, {"name", tables.Text(node.name())}, {"op_number", node.op_number()}, {"inputs", inputs}};
  AddUnlessEmpty(json, "input_nodes", tables.Numbers(node.input_nodes()));
  return json;
}

Json Describe(Tables& tables, const fb::Property& property) {
  Json json = {{"name", tables.Text(property.name())}};
  AddUnlessEmpty(json, "ints", tables.Numbers(property.ints()));
  AddUnlessEmpty(json, "longs", tables.Numbers(property.longs()));
  AddUnlessEmpty(json, "doubles", tables.Numbers(property.doubles()));
  AddUnlessEmpty(json, "bools", tables.Numbers(property.bools()));
  AddUnlessEmpty(json, "strings", tables.Texts(property.strings()));
  return json;
}

Json Describe(Tables& tables, const fb::FlatNode& node) {
  Json json = CommonFields(tables, node);
  json["op_type"] = fb::EnumNameOpType(node.op_type());
  AddUnlessEmpty(json, "op_name", tables.Text(node.op_name()));
  AddUnlessEmpty(json, "outputs", tables.Texts(node.output_names()));
  AddUnlessEmpty(json, "float_arguments", tables.Numbers(node.float_arguments()));
  AddUnlessEmpty(json, "integer_arguments", tables.Numbers(node.integer_arguments()));
  AddUnlessEmpty(json, "bool_arguments", tables.Numbers(node.bool_arguments()));
  AddUnlessEmpty(json, "string_arguments", tables.Texts(node.string_arguments()));
  AddUnlessEmpty(json, "dimensions", tables.Numbers(node.dimensions()));
  AddUnlessEmpty(json, "scope", tables.Text(node.scope_name()));
  AddUnlessEmpty(json, "control_inputs", tables.Texts(node.control_inputs()));
  for (const fb::Property* property : Elements(node.properties())) {
    json["properties"].push_back(Describe(tables, *property));
  }
  return json;
}

}  // namespace

std::optional<std::string> NodesAsJson(Tables& tables, const Table& graph, bool from_2018) {
  try {
    std::string text;
    for (const Table* node : Elements(tables.Field<List<Table>>(graph, fb::FlatGraph::VT_NODES))) {
      text += text.empty() ? "[\n" : ",\n";
      // The operation types were renumbered after 2018, so the type is omitted for nodes from 2018.
      text += OneLine(from_2018 ? CommonFields(tables, tables.As<fb::FlatNode2018>(node))
                                : Describe(tables, tables.As<fb::FlatNode>(node)));
    }
    if (!text.empty()) return text + "\n]\n";
  } catch (const Error& failure) {
    failure.RethrowUnless(kBadContent);  // Ignore unreadable nodes, since the tensors can be read without them.
  }
  return std::nullopt;
}

}  // namespace tensormount::flat
