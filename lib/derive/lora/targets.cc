#include "derive/lora/targets.h"

namespace tensormount::derive {
namespace {

constexpr size_t kMaxKindsOfParameter = 64;

// The names of stacked expert weights, in the order in which transformers' modules declare them.
constexpr std::string_view kExpertParameters[] = {"gate_up_proj", "gate_proj", "up_proj", "down_proj"};

size_t DeclarationOrder(std::string_view parameter) {
  return std::ranges::find(kExpertParameters, LastComponentOf(parameter)) - std::begin(kExpertParameters);
}

// Whether one of `targets` equals the last dot-separated components of `name`.
bool IsTargeted(std::string_view name, const std::set<std::string, std::less<>>& targets) {
  while (!targets.contains(name)) {
    const size_t dot = name.find('.');
    if (dot == std::string_view::npos) return false;
    name.remove_prefix(dot + 1);
  }
  return true;
}

}  // namespace

// PEFT wraps a module once for each targeted parameter, following the order in which the module declares its
// parameters. Each new wrapper holds the previous one as its base_layer. So the last parameter's update is saved under
// "MODULE", the previous parameter's under "MODULE.base_layer", and so on.
std::map<std::string, std::string> FindTargetedParameters(const Adapter& adapter, const BaseModel& base) {
  constexpr std::string_view kInner = ".base_layer";
  const Config setting = adapter.config["target_parameters"];
  std::set<std::string, std::less<>> targets;
  std::set<std::string> last_components;
  for (const Config& target : setting.Items()) {
    targets.insert(target.Text());
    last_components.emplace(LastComponentOf(target.Text()));
  }
  if (last_components.size() > kMaxKindsOfParameter) setting.Refuse("which names too many kinds of parameter");

  std::map<std::string, std::string> parameter_of;
  for (const auto& [module, update] : adapter.updates) {
    if (module.ends_with(kInner)) continue;
    std::vector<std::string> parameters;
    for (const std::string& component : last_components) {
      std::string name = module + '.';
      name += component;
      if (IsTargeted(name, targets) && base.Has(name)) parameters.push_back(std::move(name));
    }
    std::ranges::sort(parameters, std::greater(), DeclarationOrder);
    if (parameters.size() > 1 && DeclarationOrder(parameters[0]) == std::size(kExpertParameters)) {
      setting.Refuse("and the adapter does not show which of these each update is for");
    }
    std::string key = module;
    for (const std::string& parameter : parameters) {
      if (!adapter.updates.contains(key)) setting.Refuse("but the adapter has no update for one of these");
      parameter_of[key] = parameter;
      key += kInner;
    }
  }
  return parameter_of;
}

}  // namespace tensormount::derive
