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

// The bit in ND4J's shape flags that marks an array with no elements. Even an array of rank 0 may have it.
inline constexpr int64_t kEmptyFlag = 8;

// Returns the data that is stored inside the FlatArray table itself, whether as one buffer or as several chunks.
SourcePtr StorageOf(Tables& tables, const fb::FlatArray& array);
// The Skipped entry for an array whose type is not in kTypes.
Skipped Unservable(std::string name, fb::ElementType type);

// Adds an array to `model` as a tensor, or lists it as skipped. The array's shape field must hold ND4J's full shape
// information: rank, dimensions, strides and flags. See "dialect A" in schemas/array.fbs.
// If the array belongs to a graph variable, pass the variable's type as `declared`. Otherwise pass Inherit.
void AddArray(Tables& tables, const fb::FlatArray& array, std::string name, fb::ElementType declared, Runtime& runtime,
              Model& model);

}  // namespace tensormount::flat
