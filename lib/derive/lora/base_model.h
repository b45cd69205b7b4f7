#pragma once

#include <map>
#include <set>

#include "model/model.h"

namespace tensormount::derive {

// The tensors of the model that an adapter is merged into, by the adapter's names for them. Those are the names of the
// model as it was loaded, which may have one prefix more or less than its file has.
class BaseModel {
 public:
  explicit BaseModel(Model& model);

  // Null if there is none. The result lasts until the next Add.
  Tensor* Find(const std::string& name);
  // For something to compute with. Throws unless it is there, and is of floats. `wanting` is the adapter's tensor.
  Tensor& RequireFloats(const std::string& name, const Tensor& wanting);
  // Without those that have been added.
  std::span<const Tensor> own_tensors() const { return std::span(model_.tensors).first(own_count_); }
  void Add(Tensor tensor);
  // Last of all. A loader takes a file with a head to have the prefix too.
  void Finish();

  [[noreturn]] void FailToMatch(const Tensor& wanting) const;
  [[noreturn]] void Fail(const Tensor& wanting, const std::string& cause, const Remedy& remedy) const;

 private:
  Model& model_;
  std::multimap<std::string, size_t> places_;
  std::set<std::string> prefixes_;
  std::map<size_t, std::string> found_as_;
  const size_t own_count_;
};

}  // namespace tensormount::derive
