#pragma once

// Rebuilds tensors from the arguments of torch's _rebuild_* functions, without calling them.

#include <functional>
#include <map>
#include <variant>

#include "formats/pytorch/pickle.h"
#include "model/layout.h"
#include "source/runtime.h"

namespace tensormount::pytorch {

struct Storages {
  std::string file;  // The name used in error messages.
  // A storage's bytes by its key, or null if they cannot be found.
  std::function<SourcePtr(std::string_view)> find;
  std::endian order = std::endian::little;
  Runtime& runtime;
  // A cache of the storages that are embedded in a plain pickle, with their types, keyed by Value::place().
  mutable std::map<size_t, std::pair<SourcePtr, const DType*>> embedded;
};

// The element type that a global such as torch.float32 or torch.FloatStorage stands for, or null.
const DType* TypeOf(const pickle::Value& global);
// Looks up a type by its unqualified name, such as "float32". NumPy uses the same names.
const DType* TypeNamed(std::string_view name);

// A tensor as a part of a storage. The offset and the strides count elements.
struct View {
  Tensor Of(const SourcePtr& storage, const std::string& name, const Storages& storages) const;

  const DType* dtype = nullptr;
  CheckedSize offset;
  Shape shape;
  Strides strides;
};

// Appends the non-negative integers of a torch.Size or a tuple. Returns false for anything else.
bool AppendCounts(const pickle::Value& value, std::vector<uint64_t>& counts);
// Converts torch's shape to elements. For a packed type, torch's last dimension counts bytes.
Shape InElements(Shape shape, const DType& dtype);

// The arguments of a tensor's rebuild function. For a plain tensor they start with storage, offset, size and strides.
pickle::Value ArgumentsOf(const pickle::Value& tensor);
// Whether `value` is a tensor of any kind, even one that cannot be read.
bool IsTensor(const pickle::Value& value);

// The Python attributes that a tensor was saved with, if any.
pickle::Value AttributesOf(const pickle::Value& tensor);

void AddTo(Model& model, std::variant<Tensor, Skipped> rebuilt);

// If `value` is a tensor, adds it to `model` or lists it as skipped, and returns true.
bool AddIfTensor(const pickle::Value& value, const std::string& name, const Storages& storages, Model& model);

}  // namespace tensormount::pytorch
