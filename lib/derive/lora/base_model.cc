#include "derive/lora/base_model.h"

#include "base/text.h"
#include "base/wording.h"
#include "derive/computed.h"

namespace tensormount::derive {
namespace {

// "model." of "model.layers.0", or nothing.
std::string FirstStep(const std::string& name) { return name.substr(0, name.find('.') + 1); }

}  // namespace

BaseModel::BaseModel(Model& model) : model_(model), own_count_(model.tensors.size()) {
  for (size_t index = 0; index < model.tensors.size(); ++index) {
    places_.emplace(model.tensors[index].name, index);
    prefixes_.insert(FirstStep(model.tensors[index].name));
  }
}

Tensor* BaseModel::Find(const std::string& name) {
  std::vector<std::string> spellings = {name};
  if (!places_.contains(name) && !prefixes_.contains(FirstStep(name))) {
    spellings = {name.substr(FirstStep(name).size())};
    for (const std::string& prefix : prefixes_) spellings.push_back(prefix + name);
  }
  std::vector<size_t> found;
  for (const std::string& spelling : spellings) {
    for (auto [at, end] = places_.equal_range(spelling); at != end; ++at) found.push_back(at->second);
  }
  // Nor may two of the adapter's names lead to one tensor.
  if (found.size() != 1 || found_as_.try_emplace(found[0], name).first->second != name) return nullptr;
  return &model_.tensors[found[0]];
}

Tensor& BaseModel::RequireFloats(const std::string& name, const Tensor& wanting) {
  Tensor* tensor = Find(name);
  if (tensor == nullptr) FailToMatch(wanting);
  if (!IsOrdinaryFloat(*tensor->dtype)) {
    Fail(wanting, "is for a tensor of " + std::string(tensor->dtype->name),
         {"put ", Term::kDequantizeOption, " first"});
  }
  return *tensor;
}

void BaseModel::Add(Tensor tensor) {
  places_.emplace(tensor.name, model_.tensors.size());
  model_.tensors.push_back(std::move(tensor));
}

void BaseModel::Finish() {
  if (model_.tensors.size() == own_count_) return;
  const auto longer = std::ranges::find_if(found_as_, [&](const auto& found) {
    return found.second == FirstStep(found.second) + model_.tensors[found.first].name;
  });
  if (longer == found_as_.end()) return;
  for (size_t index = 0; index < own_count_; ++index) model_.tensors[index].name.insert(0, FirstStep(longer->second));
}

void BaseModel::FailToMatch(const Tensor& wanting) const {
  if (model_.is_selection) Fail(wanting, "matches no tensor", "merge it before the options that choose tensors");
  Fail(wanting, "matches no tensor",
       {"check that this is its base, or make the names agree with ", Term::kRenameOption});
}

void BaseModel::Fail(const Tensor& wanting, const std::string& cause, const Remedy& remedy) const {
  throw Error(kUsage, model_.files.front().name, "the adapter's " + Quoted(wanting.name) + " " + cause, remedy);
}

}  // namespace tensormount::derive
