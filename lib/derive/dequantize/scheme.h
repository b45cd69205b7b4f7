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
  void (*check_settings)(const Model&, const Config& settings) = nullptr;
  bool is_in_types = false;          // The file's format defines it, so no configuration has a say.
  bool makes_layers_linear = false;  // It keeps every matrix by output, whatever its layer did.
  bool links_scales = false;         // The format links each tensor to its scale, so no other tensor can have a part.
};

extern const Scheme kGgml, kIntgemm, kPyTorchAffine, kTfLiteAffine, kCTranslate2Integers, kComfyUi, kQuanto,
    kTensorRtLlm, kModelOptCompressed, kBitsAndBytes, kCompressedTensors, kModelOpt, kMxfp4, kMlx, kGptq, kAwq,
    kAutoRound, kGptqModelFp8, kFp8;
// Of two that own a tensor, the surer comes first.
inline constexpr std::array kSchemes = {&kGgml,
                                        &kIntgemm,
                                        &kPyTorchAffine,
                                        &kTfLiteAffine,
                                        &kCTranslate2Integers,
                                        &kComfyUi,
                                        &kQuanto,
                                        &kTensorRtLlm,
                                        &kModelOptCompressed,
                                        &kBitsAndBytes,
                                        &kCompressedTensors,
                                        &kModelOpt,
                                        &kMxfp4,
                                        &kMlx,
                                        &kGptq,
                                        &kAwq,
                                        &kAutoRound,
                                        &kGptqModelFp8,
                                        &kFp8};

// For a scheme whose tensors look like another's, so that only its settings or its format tell it.
inline bool OwnsNothing(const Tensor& /*tensor*/) { return false; }

// The key of the metadata in which ComfyUI lists its layers' formats.
inline constexpr const char* kComfyUiMetadata = "_quantization_metadata";

inline constexpr int64_t kLargestGroup = INT32_MAX;

// What several schemes share.

// Refuses any key but those in `own`, which has spaces between them, and those that change no value in any scheme.
void RequireKnownSettings(const Config& settings, std::string_view own);
// The same for GPTQ and AWQ, whose writers save many more that change no value.
void RequireKnownGptqSettings(const Config& settings, std::string_view own);

}  // namespace tensormount::derive
