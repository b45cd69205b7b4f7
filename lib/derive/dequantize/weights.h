#pragma once

#include <map>
#include <set>

#include "derive/config.h"
#include "derive/dequantize/recipe.h"

namespace tensormount::derive {

// A quantised model, while a scheme takes its codes and scales and puts weights in their place.
class Weights {
 public:
  Weights(const Model& model, const DType& dtype, Runtime& runtime);

  const Model& model() const { return model_; }
  const DType& dtype() const { return dtype_; }
  Runtime& runtime() const { return runtime_; }

  // What comes before `suffix` in the names that end with it, of tensors not yet taken.
  std::vector<std::string> StemsOf(std::string_view suffix) const;
  // Null if there is none, or it has been taken.
  const Tensor* Find(const std::string& name) const;
  // These remove it from the result. The second and third refuse the model if it is not there, or not so.
  const Tensor* TakeIfThere(const std::string& name);
  const Tensor& Take(const std::string& name);
  const Tensor& Take(const std::string& name, std::initializer_list<const DType*> types, size_t least_rank = 0);
  // Removes every tensor whose name ends with `suffix`.
  void DropAll(std::string_view suffix);
  // Removes an entry of the metadata, and returns its value.
  std::optional<std::string> TakeMetadata(const std::string& key);

  // `weight` comes where the tensor of its present name was.
  void Put(const std::string& name, Tensor weight);
  void Put(const std::string& name, const Recipe& recipe) { Put(name, recipe.As(dtype_)); }
  // For weights that only needed a cast.
  void Cast(const std::string& name);

  // The names of what has been put, and of what was neither put nor taken.
  const std::set<std::string>& results() const { return results_; }
  bool WasCast(const std::string& name) const { return casts_.contains(name); }
  std::vector<const Tensor*> UntouchedFrom(const std::string& prefix) const;
  // Gives `model`, which is the one that this was made from, its new tensors and metadata.
  void Finish(Model& model) &&;

  [[noreturn]] void Refuse(std::string_view cause, const Remedy& remedy) const;
  // For a variant that is not known.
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
