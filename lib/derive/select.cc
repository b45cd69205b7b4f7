#include "derive/select.h"

#include <unordered_set>

#include "base/text.h"
#include "model/tensor_names.h"

namespace tensormount::derive {
namespace {

// Throws unless some tensor's name starts with `prefix`. Unreadable tensors count too, because the user may rename an
// unreadable tensor so that a later filter excludes it.
void RequireTensorWithPrefix(const Model& model, const std::string& prefix) {
  if (HasTensorNamed(model, [&](const std::string& name) { return name.starts_with(prefix); })) return;
  const std::string example = model.tensors.empty() ? "" : ", such as " + Quoted(model.tensors.front().name);
  throw Error(kUsage, model.files.front().name, "no tensor's name starts with " + Quoted(prefix),
              "use the names that the earlier options have left" + example);
}

// Keeps the tensors that match `glob`. If `if_matching` is false, keeps the others instead. The same filter applies to
// `model.skipped`, the list of data that could not be read as tensors. An entry for a whole file always stays on that
// list, because the file may hold tensors of any name.
Pass Keep(std::string glob, bool if_matching) {
  return [glob = std::move(glob), if_matching](Model& model, Runtime&) {
    const auto matches = [&](const std::string& name) { return MatchesGlob(glob, name); };
    RequireMatchingTensor(model, glob);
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

// Stripping repeats because wrappers such as DDP and torch.compile nest in any order, as in module._orig_mod.weight.
Pass StripPrefixes(std::vector<std::string> prefixes) {
  return [prefixes = std::move(prefixes)](Model& model, Runtime&) {
    const auto strip = [&](std::string& name) {
      const auto starts_it = [&](const std::string& prefix) { return !prefix.empty() && name.starts_with(prefix); };
      for (auto prefix = std::ranges::find_if(prefixes, starts_it); prefix != prefixes.end();
           prefix = std::ranges::find_if(prefixes, starts_it))
        name.erase(0, prefix->size());
    };
    for (Tensor& tensor : model.tensors) strip(tensor.name);
    for (Skipped& skipped : model.skipped) strip(skipped.name);
  };
}

Pass Rename(std::string old_prefix, std::string new_prefix) {
  return [from = std::move(old_prefix), to = std::move(new_prefix)](Model& model, Runtime&) {
    RequireTensorWithPrefix(model, from);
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
