#pragma once

// The working state of a model during dequantisation.

#include <map>
#include <set>

#include "derive/config.h"
#include "derive/dequantize/recipe.h"

namespace tensormount::derive {

// A model's tensors while they are being dequantised. The code for each quantisation scheme takes quantised tensors and
// scales out of this set, and puts dequantised weights in their place.
class Weights {
 public:
  Weights(const Model& model, const DType& dtype, Runtime& runtime);

  const Model& model() const { return model_; }
  const DType& dtype() const { return dtype_; }
  Runtime& runtime() const { return runtime_; }

  // For each remaining tensor whose name ends with `suffix`, returns the name without the suffix.
  std::vector<std::string> StemsOf(std::string_view suffix) const;
  // Returns null if there is no such tensor, or if it has been taken.
  const Tensor* Find(const std::string& name) const;
  // These remove a tensor from the set and return it. If it is missing, TakeIfThere returns null and Take throws. The
  // last overload also throws unless the tensor has one of `types` and at least `min_rank` dimensions.
  const Tensor* TakeIfThere(const std::string& name);
  const Tensor& Take(const std::string& name);
  const Tensor& Take(const std::string& name, std::initializer_list<const DType*> types, size_t min_rank = 0);
  // Removes every tensor whose name ends with `suffix`.
  void DropAll(std::string_view suffix);
  // Removes an entry of the metadata, and returns its value.
  std::optional<std::string> TakeMetadata(const std::string& key);

  // Adds the dequantised `weight` to the model as `name`. On entry, `weight.name` must be the name of a tensor that was
  // removed with Take. The new weight takes that tensor's position in the model's list of tensors.
  void Put(const std::string& name, Tensor weight);
  void Put(const std::string& name, const Recipe& recipe) { Put(name, recipe.As(dtype_)); }
  // Replaces a tensor that needs no scale with its cast to the output type.
  void Cast(const std::string& name);

  // results() returns the names of the dequantised weights so far. UntouchedFrom lists the original tensors that have
  // not been removed and whose names start with `prefix`.
  const std::set<std::string>& results() const { return results_; }
  bool WasCast(const std::string& name) const { return casts_.contains(name); }
  std::vector<const Tensor*> UntouchedFrom(const std::string& prefix) const;
  // Stores the new tensors and metadata in `model`, which must be the model that was passed to the constructor.
  void Finish(Model& model) &&;

  [[noreturn]] void Refuse(std::string_view cause, const Remedy& remedy) const;
  // Throws for an unsupported variant of a scheme, and advises the user to use the library that quantised the model.
  [[noreturn]] void Refuse(std::string_view cause) const;

 private:
  const Model& model_;
  const DType& dtype_;
  Runtime& runtime_;
  std::multimap<std::string_view, size_t> untouched_;
  std::map<std::string_view, size_t> taken_;
  std::map<std::string_view, const MetadataEntry*> metadata_;
  std::set<std::string> taken_metadata_;
  std::map<size_t, Tensor> put_;
  std::set<std::string> results_;
  std::set<std::string> casts_;
};

}  // namespace tensormount::derive
