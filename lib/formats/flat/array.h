#pragma once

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

// The bytes that an array holds itself.
SourcePtr StorageOf(Tables& tables, const fb::FlatArray& array);
// For a type that is not in kTypes.
Skipped Unservable(std::string name, fb::ElementType type);

// Adds a dialect A array to `model`, as a tensor or as skipped. `declared` is its variable's type, if it has one.
void AddArray(Tables& tables, const fb::FlatArray& array, std::string name, fb::ElementType declared, Runtime& runtime,
              Model& model);

}  // namespace tensormount::flat
