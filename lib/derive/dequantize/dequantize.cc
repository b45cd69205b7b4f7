#include "derive/dequantize/dequantize.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/wording.h"
#include "derive/computed.h"
#include "derive/dequantize/accounting.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"
#include "formats/gguf/ggml_types.h"

namespace tensormount::derive {
namespace {

// The quantisation scheme that the model's configuration declares, or else the scheme that its tensors imply.
struct Declared {
  std::string name;
  Config settings;

  const Scheme* scheme() const {
    if (IsListedIn("fbgemm_fp8 mxfp8", name)) return &kFp8;
    if (name == "intel/auto-round") return &kAutoRound;
    const auto* found = std::ranges::find(kSchemes, name, &Scheme::name);
    return found == kSchemes.end() ? nullptr : *found;
  }
};

bool HasQuantisedData(const Model& model) { return std::ranges::any_of(model.tensors, &Tensor::is_quantised_data); }

// Detects the quantisation scheme from the tensors and metadata alone, without config.json. Returns null if none is
// found.
const Scheme* SchemeShownBy(const Model& model) {
  if (model.format == "tflite") return HasQuantisedData(model) ? &kTfLiteAffine : nullptr;
  if (model.format == "ctranslate2") return HasQuantisedData(model) ? &kCTranslate2Integers : nullptr;
  const auto* found = std::ranges::find_if(
      kSchemes, [&](const Scheme* scheme) { return std::ranges::any_of(model.tensors, scheme->owns); });
  if (found == kSchemes.end()) return nullptr;
  return std::ranges::count(model.metadata, kComfyUiMetadata, &MetadataEntry::key) > 0 &&
                 !(*found)->is_defined_by_format
             ? &kComfyUi
             : *found;
}

// Where quantisers keep their settings besides config.json, and the scheme that each file implies.
constexpr std::pair<const char*, const char*> kOwnSettingsFiles[] = {
    {"hf_quant_config.json", "modelopt"}, {"quantize_config.json", "gptq"}, {"quant_config.json", "awq"}};

// Returns the name to report for a model that is quantised in an unsupported way.
std::string NameOfOtherScheme(const Model& model) {
  if (model.format == "hdf5") return "keras";
  return model.format == "onnx" ? model.format : "unknown";
}

// Two different FP8 schemes, GPTQModel's and DeepSeek's, both have quant_method "fp8". Only GPTQModel writes the two
// settings that are tested here.
Declared DeclaredBy(const Config& settings, const std::string& name) {
  const bool is_of_gptqmodel = settings["weight_scale_method"].exists() || settings["weight_scale_semantics"].exists();
  return {name == "fp8" && is_of_gptqmodel ? std::string(kGptqModelFp8.name) : name, settings};
}

Declared ReadDeclaration(const Model& model) {
  const Config config = Config::Of(model, "config.json");
  if (const Config own = config["quantization"]; own["quant_algo"].exists())
    return {std::string(kTensorRtLlm.name), own};
  // Check MLX's "quantization" key first. A model converted by MLX may also keep a stale quantization_config from the
  // original model.
  if (const Config mlx = SettingOf(config, "quantization"); mlx["group_size"].exists()) return {"mlx", mlx};
  const Config settings = SettingOf(config, "quantization_config").Or(config["compression_config"]);
  if (settings["quant_method"].exists()) return DeclaredBy(settings, settings["quant_method"].Text());
  for (const auto& [file, name] : kOwnSettingsFiles) {
    if (const Config own = Config::Of(model, file); own.exists())
      return DeclaredBy(own, own["quant_method"].Text(name));
  }
  return {"", settings.Or(SettingOf(config, "quantization"))};
}

// Finds the model's quantisation scheme and settings. If no tensor looks quantised, the configuration files are
// ignored, because they may be stale or belong to another model.
Declared FindDeclared(const Model& model) {
  const Scheme* shown = SchemeShownBy(model);
  if (shown != nullptr && shown->is_defined_by_format) return {std::string(shown->name)};
  if (shown == nullptr && !HasQuantisedData(model) && std::ranges::none_of(model.tensors, LooksQuantised)) return {};
  Declared declared = ReadDeclaration(model);
  // diffusers writes the same quant_method for two ModelOpt layouts: an exported model, and a model saved after
  // compress(). Only the tensors tell the layouts apart.
  if (shown == &kModelOptCompressed && declared.name == kModelOpt.name) declared.name = shown->name;
  if (!declared.name.empty()) return declared;
  // The settings name no scheme, so use the scheme that the tensors show, with empty settings. Only FP8 keeps the
  // settings, because their presence shows that the weights need scales and were not simply cast to FP8.
  if (shown != nullptr) return {std::string(shown->name), shown == &kFp8 ? declared.settings : Config()};
  return {HasQuantisedData(model) || declared.settings.is_true() ? NameOfOtherScheme(model) : ""};
}

void CheckSettings(const Model& model, const Scheme& scheme, const Config& settings) {
  if (scheme.check_settings == nullptr) return;
  scheme.check_settings(model, settings);
  // A model converted by MLX may keep stale settings files from the original model, so do not check them.
  if (&scheme == &kMlx) return;
  for (const auto& [file, name] : kOwnSettingsFiles) {
    if (const Config own = Config::Of(model, file); own.exists()) scheme.check_settings(model, own);
  }
}

const DType& OwnFloatType(const Model& model, const Scheme& scheme) {
  const Config config = scheme.is_defined_by_format ? Config() : Config::Of(model, "config.json");
  const std::string name = SettingOf(config, "dtype").Or(SettingOf(config, "torch_dtype")).Text();
  if (name == "float32") return dtypes::kF32;
  if (name == "float16") return dtypes::kF16;
  if (name == "bfloat16") return dtypes::kBF16;
  std::map<const DType*, uint64_t> elements = {{&dtypes::kF32, 0}};
  for (const Tensor& tensor : model.tensors) {
    // Count quanto's scales ("weight._scale") as weights too, because each has the float type of the original weight.
    if (IsOrdinaryFloat(*tensor.dtype) && (tensor.name.ends_with("weight") || tensor.name.ends_with("weight._scale")))
      elements[tensor.dtype] += tensor.element_count();
  }
  const auto count_of = [](const auto& one) { return std::pair(one.second, one.first->name); };
  return *std::ranges::max_element(elements, {}, count_of)->first;
}

void RestoreConv1D(Model& model, const std::set<std::string>& results, Runtime& runtime) {
  const Config config = Config::Of(model, "config.json");
  for (Tensor& tensor : model.tensors) {
    if (results.contains(tensor.name) && tensor.shape.size() == 2 && IsConv1D(config, ModuleOf(tensor.name)))
      tensor = Transposed(tensor, runtime);
  }
}

void RemoveFromConfig(Model& model, const DType* chosen) {
  EditConfig(model, [&](nlohmann::json& config) {
    for (const char* key : {"quantization_config", "quantization", "compression_config", "expert_dtype"})
      config.erase(key);
    for (const char* key : {"dtype", "torch_dtype"}) {
      if (chosen == nullptr || !config.contains(key)) continue;
      config[key] = *chosen == dtypes::kF32 ? "float32" : *chosen == dtypes::kF16 ? "float16" : "bfloat16";
    }
  });
}

Error NothingToDequantize(const Model& model) {
  std::string cause = "none of its weights is quantised";
  if (const Skipped* skipped = FindWorstSkipped(model.skipped, Need::kEveryWeight))
    cause += " in a way that is read: " + Quoted(skipped->name) + " is skipped, since " + skipped->reason;
  return {kUsage, model.files.front().name, cause, {"leave out ", Term::kDequantizeOption}};
}

}  // namespace

Pass Dequantize(const DType* dtype) {
  return [dtype](Model& model, Runtime& runtime) {
    const Error nothing = NothingToDequantize(model);
    const Declared declared = FindDeclared(model);
    if (declared.name.empty()) throw Error(nothing);
    const Scheme* scheme = declared.scheme();
    if (scheme == nullptr && declared.settings.exists()) declared.settings["quant_method"].Refuse();
    if (scheme == nullptr) {
      throw Error(kUnsupported, model.files.front().name,
                  "it cannot be dequantised: its scheme (" + declared.name + ") is not supported",
                  "use the library that quantised it");
    }
    CheckSettings(model, *scheme, declared.settings);

    const DType& type = dtype != nullptr ? *dtype : OwnFloatType(model, *scheme);
    Weights weights(model, type, runtime);
    scheme->undo(weights, declared.settings);
    RequireNoLeftoverTensors(weights, *scheme, declared.settings);
    if (weights.results().empty()) throw Error(nothing);

    const std::set<std::string> results = weights.results();
    std::move(weights).Finish(model);
    ggml::SetFileType(type, model.metadata);
    if (scheme->makes_layers_linear) RestoreConv1D(model, results, runtime);
    if (declared.settings.exists()) model.inputs.push_back(ModelFile::Of(declared.settings.file()));
    if (!scheme->is_defined_by_format) RemoveFromConfig(model, dtype);
  };
}

Quantisation QuantisationOf(const Model& model) try {
  const Declared declared = FindDeclared(model);
  const Scheme* scheme = declared.scheme();
  if (declared.name.empty() || HasQuantisedData(model)) return {declared.name, !declared.name.empty()};
  if (scheme == &kFp8) return {declared.name, !WhyFp8MayBeScaled(model, declared.settings).empty()};
  return {declared.name, scheme == nullptr || !scheme->is_defined_by_format};
} catch (const Error& failure) {
  failure.RethrowUnless(kProblemWithFile);
  const Scheme* shown = SchemeShownBy(model);
  return {shown != nullptr ? std::string(shown->name) : NameOfOtherScheme(model), true};
}

}  // namespace tensormount::derive
