#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "formats/pytorch/pickle.h"
#include "model/model.h"
#include "source/runtime.h"

// What torch's rebuild functions would make of their arguments.
namespace tensormount::pytorch {

struct Storages {
  std::string file;  // For errors.
  // A storage's bytes by its key, or null if they cannot be found.
  std::function<SourcePtr(std::string_view)> find;
  std::endian order = std::endian::little;
  Runtime& runtime;
};

// The element type that a global such as torch.float32 or torch.FloatStorage stands for, or null.
const DType* TypeOf(const pickle::Value& global);

// Of a torch.Size or a tuple. False if it is anything else.
bool AppendCounts(const pickle::Value& value, std::vector<uint64_t>& counts);
// torch counts the bytes of packed types.
Shape InElements(Shape shape, const DType& dtype);

// The storage, offset, size and strides that a plain tensor is made from, and more.
pickle::Value ArgumentsOf(const pickle::Value& tensor);
// Of any kind, whether it can be read or not.
bool IsTensor(const pickle::Value& value);

// If `value` is a tensor, adds it to `model` or lists it as skipped, and returns true.
bool AddIfTensor(const pickle::Value& value, const std::string& name, const Storages& storages, Model& model);

}  // namespace tensormount::pytorch
