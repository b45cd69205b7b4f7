#pragma once

#include <deque>
#include <map>
#include <set>

#include "derive/lora/regrouped.h"

namespace tensormount::derive {

// The tensors of the model that an adapter is merged into, by the adapter's names for them. Those are the names of the
// model as it was loaded: transformers may have renamed, cut or joined the file's tensors, and added or removed a
// prefix. The model keeps the names and shapes that its file has.
class BaseModel {
 public:
  BaseModel(Model& model, const LoadedNames& names);

  bool Has(const std::string& name) const { return Locate(name).has_value(); }
  // Null if there is none, or if it has already been found by another name. The result lasts until the next Add.
  Tensor* Find(const std::string& name);
  // For something to compute with. Throws unless it is there, and is of floats. `wanting` is the adapter's tensor.
  Tensor& RequireFloats(const std::string& name, const Tensor& wanting);
  // Without those that have been added.
  std::span<const Tensor> own_tensors() const { return std::span(model_.tensors).first(own_count_); }
  void Add(Tensor tensor);
  // Last of all. Changes to regrouped tensors reach the model only now.
  void Finish();

  [[noreturn]] void FailToMatch(const Tensor& wanting) const;
  [[noreturn]] void FailToFit(const Tensor& wanting, const Tensor& other) const;
  [[noreturn]] void Fail(const Tensor& wanting, const std::string& cause, const Remedy& remedy) const;

 private:
  // What a name leads to.
  struct Entry {
    std::optional<size_t> tensor;  // An index into the model's tensors. Without one, the entry is regrouped.
    Regrouped regrouped;
    std::optional<Tensor> assembled;  // Once it has been found.
    std::optional<std::string> found_as;
  };
  struct Match {
    Entry* entry;
    std::string missing_prefix;  // What the adapter's name has, and the file's names lack.
  };

  void Index(size_t tensor);
  std::optional<Match> Locate(const std::string& name) const;

  Model& model_;
  const LoadedNames& names_;
  std::deque<Entry> entries_;
  std::multimap<std::string, Entry*> by_name_;  // By the names in the file, and by those when loaded.
  std::map<std::string, Entry*> regrouped_;
  std::set<size_t> found_whole_;
  std::set<std::string> file_prefixes_;
  std::set<std::string> all_prefixes_;
  std::string missing_prefix_;
  const size_t own_count_;
};

}  // namespace tensormount::derive
