#pragma once

// Reads ND4J's FlatArray tables as tensors.

#include "array_generated.h"
#include "formats/flat/tables.h"
#include "model/model.h"

namespace tensormount::flat {

inline constexpr TypeCode<fb::ElementType> kTypes[] = {
    {fb::ElementType::Bool, &dtypes::kBoolean}, {fb::ElementType::Float8, &dtypes::kF8E4M3},
    {fb::ElementType::Half, &dtypes::kF16},     {fb::ElementType::BFloat16, &dtypes::kBF16},
    {fb::ElementType::Float, &dtypes::kF32},    {fb::ElementType::Double, &dtypes::kF64},
    {fb::ElementType::Int8, &dtypes::kI8},      {fb::ElementType::Int16, &dtypes::kI16},
    {fb::ElementType::Int32, &dtypes::kI32},    {fb::ElementType::Int64, &dtypes::kI64},
    {fb::ElementType::UInt8, &dtypes::kU8},     {fb::ElementType::UInt16, &dtypes::kU16},
    {fb::ElementType::UInt32, &dtypes::kU32},   {fb::ElementType::UInt64, &dtypes::kU64},
};

// The flag in a shape record that marks an array with no elements, even at rank 0.
inline constexpr int64_t kEmptyFlag = 8;

// The data that is stored inside the array's own table, in one buffer or in chunks.
SourcePtr StorageOf(Tables& tables, const fb::FlatArray& array);
// The Skipped entry for an array whose type is not in kTypes.
Skipped Unservable(std::string name, fb::ElementType type);

// Adds an array to `model`, as a tensor or as skipped. The array must be in "dialect A", where the shape field is
// ND4J's full shape record (rank, dimensions, strides, flags). `declared` is its variable's type, or Inherit if it has
// none.
void AddArray(Tables& tables, const fb::FlatArray& array, std::string name, fb::ElementType declared, Runtime& runtime,
              Model& model);

}  // namespace tensormount::flat
