#include "model/tensor_names.h"

#include "base/suggestion.h"
#include "base/text.h"

namespace tensormount {

std::string SuggestTensorName(const Model& model, const std::string& typed) {
  if (model.tensors.empty()) return "the model has no tensors";
  Suggestion suggestion(typed);
  for (const Tensor& tensor : model.tensors) suggestion.Consider(tensor.name);
  const std::string wider = "*" + std::string(Trimmed(typed, "*")) + "*";
  const auto part =
      std::ranges::find_if(model.tensors, [&](const Tensor& one) { return MatchesGlob(wider, one.name); });
  if (part != model.tensors.end()) return suggestion.Or("give the whole name, such as " + Quoted(part->name));
  return suggestion.Or("its tensors have names such as " + Quoted(model.tensors.front().name));
}

bool HasTensorNamed(const Model& model, const std::function<bool(const std::string&)>& matches) {
  const auto is_skipped_match = [&](const Skipped& one) {
    return one.scope == Skipped::Scope::kTensor && matches(one.name);
  };
  return std::ranges::any_of(model.tensors, matches, &Tensor::name) ||
         std::ranges::any_of(model.skipped, is_skipped_match);
}

void RequireMatchingTensor(const Model& model, const std::string& glob) {
  if (glob == "*" || HasTensorNamed(model, [&](const std::string& name) { return MatchesGlob(glob, name); })) return;
  throw Error(kUsage, model.files.front().name, "no tensor's name matches " + Quoted(glob),
              SuggestTensorName(model, glob));
}

std::string FoldedModuleOf(std::string_view name) {
  constexpr std::string_view kSeparators = "./_";
  const size_t last = name.find_last_of("./");
  if (last != std::string_view::npos && last > 0) name = name.substr(0, last);
  std::string folded;
  for (size_t start = 0; start <= name.size();) {
    const size_t end = std::min(name.find_first_of(kSeparators, start), name.size());
    const std::string_view step = name.substr(start, end - start);
    // A trailing "_N", as in GPT-2's ln_1 and ln_2, is not a layer number.
    const bool is_layer = ParseWhole(step) && (start == 0 || name[start - 1] != '_' || end < name.size());
    folded.append(is_layer ? "*" : step).append(name.substr(end, 1));
    start = end + 1;
  }
  return folded;
}

}  // namespace tensormount
