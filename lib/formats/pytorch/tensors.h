#pragma once

#include <functional>
#include <map>
#include <variant>

#include "formats/pytorch/pickle.h"
#include "model/layout.h"
#include "source/runtime.h"

// What torch's rebuild functions would make of their arguments.
namespace tensormount::pytorch {

struct Storages {
  std::string file;  // For errors.
  // A storage's bytes by its key, or null if they cannot be found.
  std::function<SourcePtr(std::string_view)> find;
  std::endian order = std::endian::little;
  Runtime& runtime;
  // Those that a plain pickle has in itself, with their types, by their places in it.
  mutable std::map<size_t, std::pair<SourcePtr, const DType*>> embedded;
};

// The element type that a global such as torch.float32 or torch.FloatStorage stands for, or null.
const DType* TypeOf(const pickle::Value& global);
// By the last part of that, which NumPy has too.
const DType* TypeNamed(std::string_view name);

// A tensor as a part of a storage. The offset and the strides count elements.
struct View {
  Tensor Of(const SourcePtr& storage, const std::string& name, const Storages& storages) const;

  const DType* dtype = nullptr;
  CheckedSize offset;
  Shape shape;
  Strides strides;
};

// Of a torch.Size or a tuple. False if it is anything else.
bool AppendCounts(const pickle::Value& value, std::vector<uint64_t>& counts);
// torch counts the bytes of packed types.
Shape InElements(Shape shape, const DType& dtype);

// The storage, offset, size and strides that a plain tensor is made from, and more.
pickle::Value ArgumentsOf(const pickle::Value& tensor);
// Of any kind, whether it can be read or not.
bool IsTensor(const pickle::Value& value);

// The Python attributes that a tensor was saved with, if any.
pickle::Value AttributesOf(const pickle::Value& tensor);

void AddTo(Model& model, std::variant<Tensor, Skipped> rebuilt);

// If `value` is a tensor, adds it to `model` or lists it as skipped, and returns true.
bool AddIfTensor(const pickle::Value& value, const std::string& name, const Storages& storages, Model& model);

}  // namespace tensormount::pytorch
