#include "derive/select.h"

#include <unordered_set>

#include "base/text.h"

namespace tensormount::derive {
namespace {

using NameTest = std::function<bool(const std::string&)>;

// A skipped tensor counts, since leaving it out may be the very purpose.
void RequireMatch(const Model& model, const NameTest& matches, const std::string& wanted) {
  const auto is_match = [&](const Skipped& skipped) {
    return skipped.scope == Skipped::Scope::kTensor && matches(skipped.name);
  };
  if (std::ranges::any_of(model.tensors, matches, &Tensor::name) || std::ranges::any_of(model.skipped, is_match))
    return;
  const std::string example = model.tensors.empty() ? "" : ", such as " + Quoted(model.tensors.front().name);
  throw Error(kUsage, model.files.front().name, "no tensor's name " + wanted,
              "go by the names as they are at that point" + example);
}

// What may hold tensors of any name is still missing afterwards.
Pass Keep(std::string glob, bool if_matching) {
  return [glob = std::move(glob), if_matching](Model& model, Runtime&) {
    const NameTest matches = [&](const std::string& name) { return MatchesGlob(glob, name); };
    RequireMatch(model, matches, "matches " + Quoted(glob));
    model.is_selection = true;
    std::erase_if(model.tensors, [&](const Tensor& tensor) { return matches(tensor.name) != if_matching; });
    std::erase_if(model.skipped, [&](const Skipped& one) {
      return one.scope == Skipped::Scope::kTensor && matches(one.name) != if_matching;
    });
  };
}

}  // namespace

Pass Only(std::string glob) { return Keep(std::move(glob), true); }
Pass Drop(std::string glob) { return Keep(std::move(glob), false); }

// Wrappers nest, and in any order: module._orig_mod.weight.
Pass StripPrefixes(std::vector<std::string> prefixes) {
  return [prefixes = std::move(prefixes)](Model& model, Runtime&) {
    const auto strip = [&](std::string& name) {
      const auto starts_it = [&](const std::string& prefix) { return !prefix.empty() && name.starts_with(prefix); };
      for (auto prefix = prefixes.begin(); (prefix = std::ranges::find_if(prefixes, starts_it)) != prefixes.end();)
        name.erase(0, prefix->size());
    };
    for (Tensor& tensor : model.tensors) strip(tensor.name);
    for (Skipped& skipped : model.skipped) strip(skipped.name);
  };
}

Pass Rename(std::string old_prefix, std::string new_prefix) {
  return [from = std::move(old_prefix), to = std::move(new_prefix)](Model& model, Runtime&) {
    RequireMatch(
        model, [&](const std::string& name) { return name.starts_with(from); }, "starts with " + Quoted(from));
    std::unordered_set<std::string_view> staying = {""};
    for (const Tensor& tensor : model.tensors) {
      if (!tensor.name.starts_with(from)) staying.insert(tensor.name);
    }
    for (const Tensor& tensor : model.tensors) {
      if (!tensor.name.starts_with(from) || !staying.contains(to + tensor.name.substr(from.size()))) continue;
      throw Error(kUsage, model.files.front().name, Quoted(tensor.name) + " would get no name, or another tensor's",
                  "leave that one out first");
    }
    const auto rename = [&](std::string& name) {
      if (name.starts_with(from)) name.replace(0, from.size(), to);
    };
    for (Tensor& tensor : model.tensors) rename(tensor.name);
    for (Skipped& skipped : model.skipped) {
      if (skipped.scope == Skipped::Scope::kTensor) rename(skipped.name);
    }
  };
}

}  // namespace tensormount::derive
