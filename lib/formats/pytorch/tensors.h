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
  // Returns the bytes of the storage with this key, or null if they cannot be found.
  std::function<SourcePtr(std::string_view)> find;
  std::endian order = std::endian::little;
  Runtime& runtime;
  // Unlike torch.save, pickle.dump embeds each storage (raw tensor data) in the pickle itself. This map caches the data
  // and type of those storages. The key is Value::place(), which identifies the storage within the pickle.
  mutable std::map<size_t, std::pair<SourcePtr, const DType*>> embedded;
};

// The element type that a global such as torch.float32 or torch.FloatStorage stands for, or null.
const DType* TypeOf(const pickle::Value& global);
// Looks up a type by its unqualified name, such as "float32". NumPy uses the same names.
const DType* TypeNamed(std::string_view name);

// Describes a tensor as a strided view of a PyTorch storage. The offset and the strides count elements.
struct View {
  Tensor Of(const SourcePtr& storage, const std::string& name, const Storages& storages) const;

  const DType* dtype = nullptr;
  CheckedSize offset;
  Shape shape;
  Strides strides;
};

// Appends the non-negative integers of a torch.Size or a tuple. Returns false for anything else.
bool AppendCounts(const pickle::Value& value, std::vector<uint64_t>& counts);
// Converts a PyTorch shape to one that counts single values. They differ for a packed type such as float4_e2m1fn_x2,
// where PyTorch's last dimension counts bytes.
Shape InElements(Shape shape, const DType& dtype);

// Returns the arguments of the torch function that rebuilds a pickled tensor. For an ordinary dense tensor, they start
// with storage, offset, size and strides.
pickle::Value ArgumentsOf(const pickle::Value& tensor);
// Whether `value` is a tensor of any kind, even one that cannot be read.
bool IsTensor(const pickle::Value& value);

// The Python attributes that a tensor was saved with, if any.
pickle::Value AttributesOf(const pickle::Value& tensor);

void AddTo(Model& model, std::variant<Tensor, Skipped> rebuilt);

// If `value` is a tensor, adds it to `model` or lists it as skipped, and returns true.
bool AddIfTensor(const pickle::Value& value, const std::string& name, const Storages& storages, Model& model);

}  // namespace tensormount::pytorch
