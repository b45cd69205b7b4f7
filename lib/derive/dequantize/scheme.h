#pragma once

#include "derive/dequantize/weights.h"

namespace tensormount::derive {

// A convention for keeping quantised weights.
struct Scheme {
  std::string_view name;  // As config.json's quant_method has it.
  // Whether this tensor is one that only the scheme has. It tells a model with no configuration, and what is left over.
  bool (*owns)(const Tensor&);
  // `settings` is absent if the model has none.
  void (*undo)(Weights&, const Config& settings);
  bool is_in_types = false;          // Each tensor has all that it needs, so every command sees its values anyway.
  bool makes_layers_linear = false;  // It keeps every matrix by output, whatever its layer did.
};

extern const Scheme kGgml, kIntgemm, kBitsAndBytes, kCompressedTensors, kModelOpt, kMxfp4, kMlx, kGptq, kAwq, kFp8;
// Of two that own a tensor, the surer comes first.
inline constexpr std::array kSchemes = {
    &kGgml, &kIntgemm, &kBitsAndBytes, &kCompressedTensors, &kModelOpt, &kMxfp4, &kMlx, &kGptq, &kAwq, &kFp8};

inline constexpr int64_t kLargestGroup = INT32_MAX;

// What several schemes share.

// E4M3 or E5M2, of either kind.
bool IsFp8(const DType& dtype);
// Puts every FP8 tensor, with its scale if it has one. `block_size` is [rows, columns], or absent.
void UndoFp8(Weights& weights, const Config& block_size);
// For bytes that each hold two E2M1 values.
Recipe Fp4Recipe(const Tensor& bytes, Runtime& runtime);

}  // namespace tensormount::derive
