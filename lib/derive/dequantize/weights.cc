#include "derive/dequantize/weights.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "model/values.h"

namespace tensormount::derive {

Weights::Weights(const Model& model, const DType& dtype, Runtime& runtime)
    : model_(model), dtype_(dtype), runtime_(runtime) {
  for (size_t index = 0; index < model.tensors.size(); ++index) untouched_.emplace(model.tensors[index].name, index);
  for (const MetadataEntry& entry : model.metadata) metadata_[entry.key] = &entry;
}

std::vector<std::string> Weights::StemsOf(std::string_view suffix) const {
  std::vector<std::string> stems;
  for (const auto& [name, index] : untouched_) {
    if (name.ends_with(suffix)) stems.emplace_back(name.substr(0, name.size() - suffix.size()));
  }
  return stems;
}

const Tensor* Weights::Find(const std::string& name) const {
  if (untouched_.count(name) > 1) Refuse("the name " + Quoted(name) + " is used twice", kExportAgain);
  const auto found = untouched_.find(name);
  return found == untouched_.end() ? nullptr : &model_.tensors[found->second];
}

const Tensor* Weights::TakeIfThere(const std::string& name) {
  const Tensor* tensor = Find(name);
  if (tensor != nullptr) taken_.insert(untouched_.extract(name));
  return tensor;
}

const Tensor& Weights::Take(const std::string& name) {
  if (const Tensor* tensor = TakeIfThere(name)) return *tensor;
  Refuse("tensor " + Quoted(name) + " is missing",
         model_.is_selection ? Remedy("put ", Term::kDequantizeOption, " before the options that choose tensors")
                             : Remedy("check that all shards are there"));
}

const Tensor& Weights::Take(const std::string& name, std::initializer_list<const DType*> types, size_t min_rank) {
  const Tensor& tensor = Take(name);
  if (std::ranges::count(types, tensor.dtype) == 0) RefuseTensor(tensor, (*types.begin())->name);
  if (tensor.shape.size() < min_rank) RefuseTensor(tensor, Counted(min_rank, "dimension"));
  return tensor;
}

void Weights::DropAll(std::string_view suffix) {
  for (const std::string& stem : StemsOf(suffix)) Take(stem + std::string(suffix));
}

std::optional<std::string> Weights::TakeMetadata(const std::string& key) {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) return std::nullopt;
  taken_metadata_.insert(key);
  return found->second->value;
}

void Weights::Put(const std::string& name, Tensor weight) {
  if (untouched_.contains(name) || !results_.insert(name).second) {
    Refuse("it has " + Quoted(name) + " as well as " + Quoted(weight.name));
  }
  const size_t place = taken_.at(weight.name);
  weight.name = name;
  put_[place] = std::move(weight);
}

void Weights::Cast(const std::string& name) {
  const Tensor& tensor = Take(name);
  if (const std::string why = WhyUndecodable(tensor); !why.empty()) {
    Refuse(fmt::format("tensor {} cannot be decoded: {}", Quoted(name), why),
           "leave it out, or use another quantisation");
  }
  if (tensor.is_quantised_data)
    Refuse(Quoted(name) + " has a scale in another tensor, and it is not known how that applies");
  casts_.insert(name);
  Put(name, CastTo(dtype_, tensor, runtime_));
}

std::vector<const Tensor*> Weights::UntouchedFrom(const std::string& prefix) const {
  std::vector<const Tensor*> tensors;
  for (auto at = untouched_.lower_bound(prefix); at != untouched_.end() && at->first.starts_with(prefix); ++at) {
    tensors.push_back(&model_.tensors[at->second]);
  }
  return tensors;
}

void Weights::Finish(Model& model) && {
  for (const auto& [name, index] : untouched_) put_[index] = model_.tensors[index];
  std::vector<Tensor> tensors;
  for (auto& [index, tensor] : put_) tensors.push_back(std::move(tensor));
  model.tensors = std::move(tensors);
  std::erase_if(model.metadata, [&](const MetadataEntry& entry) { return taken_metadata_.contains(entry.key); });
}

void Weights::Refuse(std::string_view cause, const Remedy& remedy) const {
  throw Error(kUnsupported, model_.files.front().name, fmt::format("it cannot be dequantised: {}", cause), remedy);
}

void Weights::Refuse(std::string_view cause) const { Refuse(cause, "use the library that quantised it"); }

}  // namespace tensormount::derive
