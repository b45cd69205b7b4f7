#include "formats/flat/graph.h"

#include "base/json.h"
#include "formats/flat/array.h"
#include "formats/flat/nodes.h"
#include "graph_generated.h"

namespace tensormount::flat {
namespace {

using fb::FlatGraph;

std::vector<const Table*> Variables(Tables& tables, const Table& graph) {
  return Elements(tables.Field<List<Table>>(graph, FlatGraph::VT_VARIABLES));
}

// Whether a variable has SameDiff's 2018 layout, which lacks the type field. Adding that field moved the device field
// up one slot. Writers always store -1 as the device, so the slot that holds the -1 reveals the layout.
bool IsFrom2018(const Tables& tables, const Table& variable) {
  return !variable.CheckField(fb::FlatVariable::VT_DEVICE) &&
         tables.Int32(variable, fb::FlatVariable2018::VT_DEVICE) == -1;
}

NamedArray ReadVariable(Tables& tables, const Table& table) {
  if (IsFrom2018(tables, table)) {
    const auto& old = tables.As<fb::FlatVariable2018>(&table);
    return {tables.Text(old.name()), old.array()};
  }
  const auto& variable = tables.As<fb::FlatVariable>(&table);
  return {tables.Text(variable.name()), variable.array(), &variable};
}

void AddUpdaterState(Tables& tables, const fb::UpdaterState& state, const ArrayReader& add, Model& model) {
  const std::vector<std::string> keys = tables.Texts(state.keys());
  const std::vector<const fb::FlatArray*> values = Elements(state.values());
  if (keys.size() != values.size()) tables.Fail("has updater state whose keys and values do not pair");
  tables.RequireWithinLimit(model.tensors.size() + model.skipped.size() + keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    add({"updater/" + tables.Text(state.parameter()) + "/" + keys[i], values[i]}, model);
  }
}

void AddMetadata(Tables& tables, const Table& graph, Model& model) {
  const auto texts = [&](flatbuffers::voffset_t slot) { return tables.Texts(tables.Field<List<String>>(graph, slot)); };
  if (const std::vector<std::string> values = texts(FlatGraph::VT_METADATA_VALUES); !values.empty()) {
    const std::vector<std::string> keys = texts(FlatGraph::VT_METADATA_KEYS);
    for (size_t i = 0; i < std::min(keys.size(), values.size()); ++i) model.metadata.push_back({keys[i], values[i]});
  }
  const auto add_list = [&](const char* key, flatbuffers::voffset_t slot) {
    if (const std::vector<std::string> names = texts(slot); !names.empty()) {
      model.metadata.push_back({key, Indented(names)});
    }
  };
  add_list("placeholders.json", FlatGraph::VT_PLACEHOLDERS);
  add_list("loss_variables.json", FlatGraph::VT_LOSS_VARIABLES);
  if (std::string config = tables.Text(tables.Field<String>(graph, FlatGraph::VT_TRAINING_CONFIG)); !config.empty()) {
    model.metadata.push_back({"training_config.json", std::move(config)});
  }
}

}  // namespace

bool IsGraph(Tables& tables, const Table& root) {
  try {
    const std::vector<const Table*> variables = Variables(tables, root);
    return !variables.empty() && std::ranges::all_of(variables, [&](const Table* variable) {
      return !ReadVariable(tables, *variable).name.empty();
    });
  } catch (const Error& failure) {
    failure.RethrowUnless(kBadContent);
    return false;
  }
}

Model ReadGraph(Tables& tables, const Table& graph, Runtime& runtime) {
  return ReadGraph(tables, graph, [&](const NamedArray& named, Model& model) {
    const fb::ElementType declared = named.variable != nullptr ? named.variable->type() : fb::ElementType::Inherit;
    if (named.array != nullptr) AddArray(tables, *named.array, named.name, declared, runtime, model);
  });
}

Model ReadGraph(Tables& tables, const Table& graph, const ArrayReader& add) {
  Model model{.format = "samediff"};
  const std::vector<const Table*> variables = Variables(tables, graph);
  for (const Table* variable : variables) add(ReadVariable(tables, *variable), model);
  for (const auto* state : Elements(tables.Field<List<fb::UpdaterState>>(graph, FlatGraph::VT_UPDATER_STATE))) {
    AddUpdaterState(tables, *state, add, model);
  }
  for (const auto* nested : Elements(tables.Field<List<fb::SubGraph>>(graph, FlatGraph::VT_SUBGRAPHS))) {
    tables.Payload(nested->buffer());
    model.skipped.push_back(
        {tables.Text(nested->name()), "it is a nested graph", Skipped::Kind::kWeight, Skipped::Scope::kFile});
  }
  AddMetadata(tables, graph, model);
  const bool from_2018 = !variables.empty() && IsFrom2018(tables, *variables.front());
  if (std::optional<std::string> nodes = NodesAsJson(tables, graph, from_2018)) {
    model.metadata.push_back({"nodes.json", *std::move(nodes)});
  }
  return model;
}

}  // namespace tensormount::flat
