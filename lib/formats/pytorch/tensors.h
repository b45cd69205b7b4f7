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

// The element type of a storage class such as torch.FloatStorage, or null.
const DType* TypeOfStorage(const pickle::Value& storage_class);

// If `value` is a tensor, adds it to `model` or lists it as skipped, and returns true.
bool AddIfTensor(const pickle::Value& value, const std::string& name, const Storages& storages, Model& model);

}  // namespace tensormount::pytorch
