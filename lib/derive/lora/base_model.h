#pragma once

// Finds the tensors of a base model by the names that an adapter uses for them.

#include <deque>
#include <map>
#include <set>

#include "derive/lora/regrouped.h"

namespace tensormount::derive {

// The model that an adapter is merged into. The adapter's tensor names may differ from those in the model's file,
// because the adapter was trained on the model after transformers had loaded it. Loading can rename, split or
// concatenate tensors, and can add or remove a prefix. The merged model keeps the file's names and shapes.
class BaseModel {
 public:
  BaseModel(Model& model, const LoadedNames& names);

  bool Has(const std::string& name) const { return Locate(name).has_value(); }
  // Returns the tensor that the adapter calls `name`, or null if there is no match. Each tensor may be found under only
  // one name: after the first match, other names for that tensor return null. Calling Add invalidates the pointer.
  Tensor* Find(const std::string& name);
  // Like Find, but throws unless the tensor exists and is F32, F16 or BF16. The error names `adapter_tensor`.
  Tensor& RequireFloats(const std::string& name, const Tensor& adapter_tensor);
  // The model's original tensors. Tensors that were appended with Add() are not included.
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
    // An index into the model's tensors. Unset if transformers builds this tensor by splitting, concatenating or
    // stacking the file's tensors. In that case `regrouped` lists the pieces.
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
  // Each entry is listed under its name in the file, and under its name after transformers loads the model.
  std::multimap<std::string, Entry*> by_name_;
  std::map<std::string, Entry*> regrouped_;
  std::set<size_t> found_whole_;
  std::set<std::string> file_prefixes_;
  std::set<std::string> all_prefixes_;
  std::string missing_prefix_;
  const size_t own_count_;
};

}  // namespace tensormount::derive
