#include "derive/lora/loaded_names.h"

#include <fmt/ranges.h>

#include <set>

#include "base/text.h"
#include "derive/lora/renamings.h"

namespace tensormount::derive {
namespace {

std::vector<std::string_view> SplitAt(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string JoinComponents(const std::vector<std::string_view>& components) {
  return fmt::format("{}", fmt::join(components, "."));
}

void CollectFamilies(const Config& config, int depth, std::set<std::string>& families) {
  if (!config.is_object() || depth == 0) return;
  families.insert(config["model_type"].Text());
  for (const auto& [key, member] : config.Members()) CollectFamilies(member, depth - 1, families);
}

bool MatchesComponent(std::string_view pattern, std::string_view component) {
  return pattern == "#" || pattern == "*" ? ParseWhole(component).has_value() : pattern == component;
}

}  // namespace

std::string WithoutWrappers(std::string_view name) {
  std::vector<std::string_view> components = SplitAt(name, '.');
  std::erase_if(components, [](std::string_view component) {
    return component == "_orig_mod" || component == "_fsdp_wrapped_module" || component == "_checkpoint_wrapped_module";
  });
  if (components.size() > 2 && components.front() == "module") components.erase(components.begin());
  return JoinComponents(components);
}

LoadedNames::LoadedNames(const Config& config, const Config& adapter_config) {
  constexpr int kDeepestSubModel = 4;
  std::set<std::string> families = {adapter_config["auto_mapping"]["base_model_class"].Text()};
  CollectFamilies(config, kDeepestSubModel, families);
  const auto is_one_of = [&](std::string_view listed) {
    return std::ranges::any_of(SplitAt(listed, ' '),
                               [&](std::string_view family) { return families.contains(std::string(family)); });
  };
  for (const Renaming& renaming : Renamings()) {
    if (!renaming.families.empty() && !is_one_of(renaming.families)) continue;
    for (const std::string_view line : SplitAt(Trimmed(renaming.rules), '\n')) rules_.push_back(ParseRule(line));
    if (renaming.rules.find("experts.down_proj") != std::string_view::npos) are_experts_transposed_ = false;
  }
  if (is_one_of(kFamiliesWithPlainExperts)) are_experts_transposed_ = false;
  if (is_one_of(kFamiliesWithTransposedExperts)) are_experts_transposed_ = true;
}

LoadedNames::Rule LoadedNames::ParseRule(std::string_view line) {
  const size_t arrow = line.find("->");
  Rule rule;
  rule.is_anchored = Trimmed(line).starts_with('^');
  for (const std::string_view name : SplitAt(Trimmed(line.substr(0, arrow), " ^"), ' ')) {
    rule.from.push_back(SplitAt(name, '.'));
  }
  for (const std::string_view name : SplitAt(Trimmed(line.substr(arrow + 2)), ' ')) {
    rule.to.push_back(SplitAt(name, '.'));
  }
  if (rule.to.empty()) rule.to.emplace_back();
  return rule;
}

void LoadedNames::Apply(const Rule& rule, Destination destination, std::vector<Destination>& results) {
  const Components components = SplitAt(destination.name, '.');
  for (size_t source = 0; source < rule.from.size(); ++source) {
    const Components& from = rule.from[source];
    const auto match = std::search(
        components.begin(), components.end(), from.begin(), from.end(),
        [](std::string_view component, std::string_view pattern) { return MatchesComponent(pattern, component); });
    if (from.empty() || match == components.end() || (rule.is_anchored && match != components.begin())) continue;
    const auto component_for = [&](std::string_view wildcard) {
      const auto at = std::ranges::find(from, wildcard);
      return at == from.end() ? std::string_view() : match[at - from.begin()];
    };
    for (size_t target = 0; target < rule.to.size(); ++target) {
      Components renamed(components.begin(), match);
      for (const std::string_view component : rule.to[target])
        renamed.push_back(component == "#" ? component_for("#") : component);
      renamed.insert(renamed.end(), match + std::ssize(from), components.end());
      Destination& result = results.emplace_back(destination);
      result.name = JoinComponents(renamed);
      if (rule.to.size() > 1) result.cut = {target, rule.to.size()};
      if (rule.from.size() > 1) result.joined = {source, rule.from.size()};
      if (!component_for("*").empty()) result.expert = ParseWhole(component_for("*"));
    }
    return;
  }
  results.push_back(std::move(destination));
}

std::vector<Destination> LoadedNames::DestinationsOf(std::string_view name) const {
  std::vector<Destination> destinations(1);
  destinations[0].name = WithoutWrappers(name);
  for (const Rule& rule : rules_) {
    for (Destination& one : std::exchange(destinations, {})) Apply(rule, std::move(one), destinations);
  }
  return destinations;
}

}  // namespace tensormount::derive
