#pragma once

// Finds the tensors of a base model by the names that an adapter uses for them.

#include <deque>
#include <map>
#include <set>

#include "derive/lora/regrouped.h"

namespace tensormount::derive {

// The model that an adapter is merged into. An adapter uses the names of the model as transformers loaded it, and
// loading may have renamed, split or concatenated the file's tensors, or added or removed a prefix. The merged model
// keeps the names and shapes of its file.
class BaseModel {
 public:
  BaseModel(Model& model, const LoadedNames& names);

  bool Has(const std::string& name) const { return Locate(name).has_value(); }
  // Returns the tensor that the adapter calls `name`. Returns null if there is no match, or if an earlier call found
  // the same tensor under another name. The pointer is valid until the next Add.
  Tensor* Find(const std::string& name);
  // Like Find, but throws unless the tensor exists and is F32, F16 or BF16. The error names `adapter_tensor`.
  Tensor& RequireFloats(const std::string& name, const Tensor& adapter_tensor);
  // The model's original tensors, without those from Add.
  std::span<const Tensor> own_tensors() const { return std::span(model_.tensors).first(own_count_); }
  void Add(Tensor tensor);
  // Call this last. It writes changes to split or concatenated tensors back to the model.
  void Finish();

  [[noreturn]] void FailToMatch(const Tensor& adapter_tensor) const;
  [[noreturn]] void FailToFit(const Tensor& adapter_tensor, const Tensor& other) const;
  [[noreturn]] void Fail(const Tensor& adapter_tensor, const std::string& cause, const Remedy& remedy) const;

 private:
  // A tensor that can be looked up by name. It is either a tensor of the file, or one that transformers builds from the
  // file's tensors as it loads them.
  struct Entry {
    // An index into the model's tensors. Unset for a tensor that is built on loading, which `regrouped` describes.
    std::optional<size_t> tensor;
    Regrouped regrouped;
    std::optional<Tensor> assembled;  // The tensor built from `regrouped`. The first Find sets it.
    std::optional<std::string> found_as;
  };
  struct Match {
    Entry* entry;
    std::string missing_prefix;  // A prefix that the adapter's name has and the file's names lack.
  };

  void Index(size_t tensor);
  std::optional<Match> Locate(const std::string& name) const;

  Model& model_;
  const LoadedNames& names_;
  std::deque<Entry> entries_;
  std::multimap<std::string, Entry*> by_name_;  // Keyed both by the names in the file and by the names after loading.
  std::map<std::string, Entry*> regrouped_;
  std::set<size_t> found_whole_;
  std::set<std::string> file_prefixes_;
  std::set<std::string> all_prefixes_;
  std::string missing_prefix_;
  const size_t own_count_;
};

}  // namespace tensormount::derive
