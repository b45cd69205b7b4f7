#include "derive/lora/base_model.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "derive/computed.h"

namespace tensormount::derive {
namespace {

// Returns "model." for "model.layers.0", and an empty string for a name with no dot.
std::string FirstComponent(const std::string& name) { return name.substr(0, name.find('.') + 1); }

}  // namespace

BaseModel::BaseModel(Model& model, const LoadedNames& names)
    : model_(model), names_(names), own_count_(model.tensors.size()) {
  for (size_t index = 0; index < own_count_; ++index) {
    Index(index);
    file_prefixes_.insert(FirstComponent(model.tensors[index].name));
  }
  for (const auto& [name, entry] : by_name_) all_prefixes_.insert(FirstComponent(name));
}

void BaseModel::Index(size_t tensor) {
  const std::string& name = model_.tensors[tensor].name;
  Entry& whole = entries_.emplace_back();
  whole.tensor = tensor;
  by_name_.emplace(name, &whole);
  for (Destination& destination : names_.DestinationsOf(name)) {
    if (destination.is_only_renamed()) {
      if (destination.name != name) by_name_.emplace(destination.name, &whole);
      continue;
    }
    Entry*& entry = regrouped_[destination.name];
    if (entry == nullptr) {
      entry = &entries_.emplace_back();
      by_name_.emplace(destination.name, entry);
    }
    entry->regrouped.AddPiece(tensor, std::move(destination));
  }
}

// Looks up an adapter's `name` in three ways, in order:
// 1. Unchanged.
// 2. Renamed by transformers' current rules, in case the adapter was trained with an older version.
// 3. With a first component such as "model." added or removed.
std::optional<BaseModel::Match> BaseModel::Locate(const std::string& name) const {
  std::map<Entry*, std::string> found;
  const auto look_up = [&](const std::string& spelling, const std::string& missing_prefix = "") {
    for (auto [at, end] = by_name_.equal_range(spelling); at != end; ++at) found.emplace(at->second, missing_prefix);
  };
  look_up(name);
  if (found.empty()) {
    const Destination renamed = names_.DestinationsOf(name).front();
    if (renamed.is_only_renamed()) look_up(renamed.name);
  }
  if (const std::string first = FirstComponent(name); found.empty() && !file_prefixes_.contains(first)) {
    look_up(name.substr(first.size()), first);
    for (const std::string& prefix : all_prefixes_) look_up(prefix + name);
  }
  if (found.size() != 1) return std::nullopt;
  return Match{found.begin()->first, found.begin()->second};
}

Tensor* BaseModel::Find(const std::string& name) {
  const std::optional<Match> match = Locate(name);
  if (!match || match->entry->found_as.value_or(name) != name) return nullptr;
  Entry& entry = *match->entry;
  entry.found_as = name;
  if (missing_prefix_.empty()) missing_prefix_ = match->missing_prefix;
  if (entry.tensor) {
    found_whole_.insert(*entry.tensor);
    return &model_.tensors[*entry.tensor];
  }
  if (!entry.assembled) entry.assembled = entry.regrouped.Assemble(model_.tensors);
  return entry.assembled ? &*entry.assembled : nullptr;
}

Tensor& BaseModel::RequireFloats(const std::string& name, const Tensor& adapter_tensor) {
  Tensor* tensor = Find(name);
  if (tensor == nullptr) FailToMatch(adapter_tensor);
  if (!IsOrdinaryFloat(*tensor->dtype)) {
    Fail(adapter_tensor, "is for a tensor of " + std::string(tensor->dtype->name),
         {"put ", Term::kDequantizeOption, " first"});
  }
  return *tensor;
}

void BaseModel::Add(Tensor tensor) {
  model_.tensors.push_back(std::move(tensor));
  Index(model_.tensors.size() - 1);
}

void BaseModel::Finish() {
  for (const auto& [name, entry] : regrouped_) {
    if (!entry->assembled) continue;
    const Tensor& changed = *entry->assembled;
    for (const size_t source : entry->regrouped.sources()) {
      if (found_whole_.contains(source)) {
        Fail(changed, "overlaps its " + Quoted(model_.tensors[source].name), "save the adapter again");
      }
    }
    const Tensor before = entry->regrouped.Assemble(model_.tensors).value();
    if (changed.shape != before.shape || changed.dtype != before.dtype) FailToFit(changed, before);
    entry->regrouped.WriteBack(changed, model_.tensors);
  }
  // transformers expects a file that has a head to prefix its other tensors, for example with "model.". So if the
  // adapter added a head, give the original tensors the prefix that the adapter's names have.
  if (model_.tensors.size() == own_count_) return;
  for (size_t index = 0; index < own_count_; ++index) model_.tensors[index].name.insert(0, missing_prefix_);
}

void BaseModel::FailToMatch(const Tensor& adapter_tensor) const {
  if (model_.is_selection) Fail(adapter_tensor, "matches no tensor", "merge it before the options that choose tensors");
  if (model_.configuration.Open("config.json") == nullptr) {
    Fail(adapter_tensor,
         "matches no tensor: either this is not the adapter's base, or transformers renames its weights on loading, "
         "which only a config.json would show",
         {"put the model's config.json beside it, or give the weights the adapter's names with ", Term::kRenameOption});
  }
  Fail(adapter_tensor,
       "matches no tensor: either this is not the adapter's base, or transformers renames this architecture's weights "
       "on loading in a way that tensormount does not know",
       {"check the base, and then merge with PEFT's merge_and_unload, or give the weights the adapter's names with ",
        Term::kRenameOption});
}

void BaseModel::FailToFit(const Tensor& adapter_tensor, const Tensor& other) const {
  Fail(adapter_tensor,
       fmt::format("is {}, which does not fit {} of {}", ShapeText(adapter_tensor.shape), Quoted(other.name),
                   ShapeText(other.shape)),
       "check that this is the adapter's base model");
}

void BaseModel::Fail(const Tensor& adapter_tensor, const std::string& cause, const Remedy& remedy) const {
  throw Error(kUsage, model_.files.front().name, "the adapter's " + Quoted(adapter_tensor.name) + " " + cause, remedy);
}

}  // namespace tensormount::derive
