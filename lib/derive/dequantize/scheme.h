#pragma once

// The interface that each quantisation scheme implements, and the list of schemes.

#include "derive/dequantize/weights.h"
#include "model/quantised_data.h"

namespace tensormount::derive {

// One way of storing quantised weights, such as GPTQ or AWQ.
struct Scheme {
  std::string_view name;  // The value of quant_method in config.json.
  // Whether the tensor is characteristic of this scheme. Used to detect the scheme of a model with no configuration,
  // and to find quantised tensors that `undo` left behind.
  bool (*owns)(const Tensor&);
  // Replaces the quantised tensors with weights. If the model has no quantisation settings, settings.exists() is false.
  void (*undo)(Weights&, const Config& settings);
  // Throws for an unknown key, or for a value that `undo` does not support. Null if the scheme has no settings.
  void (*check_settings)(const Model&, const Config& settings) = nullptr;
  bool is_defined_by_format = false;  // The file format itself defines the scheme, so config.json is ignored.
  // The scheme stores every matrix as [out, in], even for Conv1D layers, which are [in, out] when unquantised.
  bool makes_layers_linear = false;
  // True if the file format links each tensor to its scale. No scale can then have an unknown name, so there is no need
  // to search for unused scales beside each weight.
  bool links_scales = false;
};

extern const Scheme kGgml, kIntgemm, kPyTorchAffine, kTfLiteAffine, kCTranslate2Integers, kComfyUi, kQuanto,
    kTensorRtLlm, kModelOptCompressed, kBitsAndBytes, kCompressedTensors, kModelOpt, kMxfp4, kMlx, kGptq, kAwq,
    kAutoRound, kGptqModelFp8, kFp8;
// Detection tries the schemes in this order. If the `owns` tests of two schemes accept the same tensor, the more
// specific test must come first.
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

// The value of `Scheme::owns` for a scheme that cannot be recognised from its tensors. Such a scheme is detected from
// the model's settings or file format.
inline bool OwnsNothing(const Tensor& /*tensor*/) { return false; }

// The metadata key under which ComfyUI lists each layer's quantisation format.
inline constexpr const char* kComfyUiMetadata = "_quantization_metadata";

inline constexpr int64_t kLargestGroup = INT32_MAX;

// Helpers that several schemes share.

// Throws if `settings` has an unknown key. The known keys are those in `own`, a space-separated list, and the keys
// common to all schemes, which affect no weight.
void RequireKnownSettings(const Config& settings, std::string_view own);
// Like RequireKnownSettings, but also accepts the many other keys that GPTQ and AWQ quantisers save.
void RequireKnownGptqSettings(const Config& settings, std::string_view own);

}  // namespace tensormount::derive
