#pragma once

#include "derive/dequantize/weights.h"
#include "model/codes.h"

namespace tensormount::derive {

// A convention for keeping quantised weights.
struct Scheme {
  std::string_view name;  // As config.json's quant_method has it.
  // Whether this tensor is one that only the scheme has. It tells a model with no configuration, and what is left over.
  bool (*owns)(const Tensor&);
  // `settings` is absent if the model has none.
  void (*undo)(Weights&, const Config& settings);
  // Refuses a key that is not known, and a value that `undo` does not heed. Null if the scheme has no settings.
  void (*check_settings)(const Model&, const Config& settings);
  bool is_in_types = false;          // Each tensor has all that it needs, so every command sees its values anyway.
  bool makes_layers_linear = false;  // It keeps every matrix by output, whatever its layer did.
};

extern const Scheme kGgml, kIntgemm, kBitsAndBytes, kCompressedTensors, kModelOpt, kMxfp4, kMlx, kGptq, kAwq, kFp8;
// Of two that own a tensor, the surer comes first.
inline constexpr std::array kSchemes = {
    &kGgml, &kIntgemm, &kBitsAndBytes, &kCompressedTensors, &kModelOpt, &kMxfp4, &kMlx, &kGptq, &kAwq, &kFp8};

inline constexpr int64_t kLargestGroup = INT32_MAX;

// What several schemes share.

// Refuses any key but those in `own`, which has spaces between them, and those that change no value in any scheme.
void RequireKnownSettings(const Config& settings, std::string_view own);
// The same for GPTQ and AWQ, whose writers save many more that change no value.
void RequireKnownGptqSettings(const Config& settings, std::string_view own);
// Why an FP8 tensor of the model may have a scale although none that we know is there, or nothing.
std::string WhyFp8MayBeScaled(const Model& model, const Config& settings);
// Puts every FP8 tensor, with its scale, or as a plain cast if it can have none.
void UndoFp8(Weights& weights, const Config& settings);
// For bytes that each hold two E2M1 values.
Recipe Fp4Recipe(const Tensor& bytes, Runtime& runtime);

}  // namespace tensormount::derive
