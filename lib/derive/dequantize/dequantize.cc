#include "derive/dequantize/dequantize.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/scheme.h"
#include "formats/gguf/ggml_types.h"

namespace tensormount::derive {
namespace {

// What a model says of its quantisation, or else what its tensors show.
struct Declared {
  std::string name;
  Config settings;

  const Scheme* scheme() const {
    const auto* found = std::ranges::find(kSchemes, name == "fbgemm_fp8" ? "fp8" : name, &Scheme::name);
    return found == kSchemes.end() ? nullptr : *found;
  }
};

const Scheme* SchemeThatOwnsAny(const Model& model) {
  const auto* found = std::ranges::find_if(
      kSchemes, [&](const Scheme* scheme) { return std::ranges::any_of(model.tensors, scheme->owns); });
  return found == kSchemes.end() ? nullptr : *found;
}

bool MayHoldCodes(const Tensor& tensor) {
  return tensor.dtype->block_bytes == 1 ? *tensor.dtype != dtypes::kBoolean
                                        : tensor.dtype->kind != dtypes::kFloat && *tensor.dtype != dtypes::kI64;
}

Declared ReadDeclaration(const Model& model) {
  const Config config = Config::Of(model, "config.json");
  // MLX leaves what the model that it converted said.
  if (const Config mlx = SettingOf(config, "quantization"); mlx["group_size"].exists()) return {"mlx", mlx};
  const Config settings = SettingOf(config, "quantization_config").Or(config["compression_config"]);
  if (settings["quant_method"].exists()) return {settings["quant_method"].Text(), settings};
  for (const auto& [file, name] : {std::pair("hf_quant_config.json", "modelopt"),
                                   {"quantize_config.json", "gptq"},
                                   {"quant_config.json", "awq"}}) {
    if (const Config own = Config::Of(model, file); own.exists()) return {own["quant_method"].Text(name), own};
  }
  return {};
}

// A configuration may be stale, or another model's, so it counts only if the tensors bear it out.
Declared FindDeclared(const Model& model) {
  const Scheme* shown = SchemeThatOwnsAny(model);
  if (shown != nullptr && shown->is_in_types) return {std::string(shown->name)};
  if (shown == nullptr && std::ranges::none_of(model.tensors, MayHoldCodes)) return {};
  Declared declared = ReadDeclaration(model);
  if (declared.name.empty() && shown != nullptr) declared.name = shown->name;
  return declared;
}

const DType& OwnFloatType(const Model& model, const Scheme& scheme) {
  const Config config = scheme.is_in_types ? Config() : Config::Of(model, "config.json");
  const std::string name = SettingOf(config, "dtype").Or(SettingOf(config, "torch_dtype")).Text();
  if (name == "float32") return dtypes::kF32;
  if (name == "float16") return dtypes::kF16;
  if (name == "bfloat16") return dtypes::kBF16;
  std::map<const DType*, uint64_t> elements = {{&dtypes::kF32, 0}};
  for (const Tensor& tensor : model.tensors) {
    if (IsOrdinaryFloat(*tensor.dtype) && tensor.name.ends_with("weight"))
      elements[tensor.dtype] += tensor.element_count();
  }
  const auto count_of = [](const auto& one) { return std::pair(one.second, one.first->name); };
  return *std::ranges::max_element(elements, {}, count_of)->first;
}

// They are for quantising what flows through the model, which a plain one does not do.
bool IsActivationScale(std::string_view name) {
  constexpr std::array kNames = {"input_scale",      "input_global_scale", "input_zero_point",
                                 "input_scale_ub",   "output_scale",       "output_zero_point",
                                 "activation_scale", "qscale_act",         "scale_input"};
  return std::ranges::count(kNames, name) > 0;
}

// Some models have weights of these names too, but of more than one element.
void DropCacheScales(Weights& weights, const Config& settings) {
  for (const char* suffix : {".q_scale", ".k_scale", ".v_scale", ".kv_scale", ".prob_scale", ".q_zero_point",
                             ".k_zero_point", ".v_zero_point"}) {
    for (const std::string& stem : weights.StemsOf(suffix)) {
      if (settings["kv_cache_scheme"].exists() || weights.Find(stem + suffix)->element_count() == 1)
        weights.Take(stem + suffix);
    }
  }
}

bool IsNamedLikeAFactor(std::string_view name) {
  if (name.starts_with("ln_")) return false;  // Marian names a layer norm after the matrix before it.
  constexpr std::array kWords = {"scale", "zero", "quant", "biases", "smooth", "amax", "absmax", "offset"};
  return std::ranges::any_of(kWords, [&](const char* word) { return name.find(word) != std::string_view::npos; });
}

// What else a weight's module holds may be a factor that its scheme, as we know it, does not have.
void AccountForCompanions(Weights& weights, const std::string& name) {
  std::vector<std::string> prefixes = {name + "_", name + "."};
  if (name.ends_with(".weight")) prefixes.push_back(name.substr(0, name.rfind('.') + 1));
  for (const std::string& prefix : prefixes) {
    for (const Tensor* tensor : weights.UntouchedFrom(prefix)) {
      const std::string rest = tensor->name.substr(prefix.size());
      if (IsActivationScale(rest)) {
        weights.Take(tensor->name);
      } else if (rest.find('.') == std::string::npos && rest != "bias" &&
                 (IsNamedLikeAFactor(rest) || MayHoldCodes(*tensor))) {
        weights.Refuse("it is not known what " + Quoted(tensor->name) + " does to " + Quoted(name));
      }
    }
  }
}

void RequireNothingLeft(Weights& weights) {
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    const std::string& name = tensor->name;
    const bool is_scale = name.ends_with("weight_scale") || name.ends_with("_scale_inv") || name.ends_with(".qzeros");
    if (is_scale || (name.ends_with(".weight") && MayHoldCodes(*tensor)) ||
        std::ranges::any_of(kSchemes, [&](const Scheme* scheme) { return scheme->owns(*tensor); })) {
      weights.Refuse(Quoted(name) + " lacks the tensors that go with it, or is of another scheme",
                     {"open all shards, and put ", Term::kDequantizeOption, " before the options that change tensors"});
    }
  }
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
    for (const char* key : {"quantization_config", "quantization", "compression_config"}) config.erase(key);
    for (const char* key : {"dtype", "torch_dtype"}) {
      if (chosen == nullptr || !config.contains(key)) continue;
      config[key] = *chosen == dtypes::kF32 ? "float32" : *chosen == dtypes::kF16 ? "float16" : "bfloat16";
    }
  });
}

}  // namespace

Pass Dequantize(const DType* dtype) {
  return [dtype](Model& model, Runtime& runtime) {
    const UsageError nothing(model.files.front().name, "none of its weights is quantised",
                             {"leave out ", Term::kDequantizeOption});
    const Declared declared = FindDeclared(model);
    if (declared.name.empty()) throw UsageError(nothing);
    const Scheme* scheme = declared.scheme();
    if (scheme == nullptr) declared.settings["quant_method"].Refuse();

    Weights weights(model, dtype != nullptr ? *dtype : OwnFloatType(model, *scheme), runtime);
    scheme->undo(weights, declared.settings);
    if (!scheme->is_in_types) DropCacheScales(weights, declared.settings);
    for (const std::string& name : weights.results()) AccountForCompanions(weights, name);
    RequireNothingLeft(weights);
    if (weights.results().empty()) throw UsageError(nothing);

    ggml::SetFileType(weights.dtype(), model.metadata);
    const std::set<std::string> results = weights.results();
    model.tensors = std::move(weights).Finish();
    if (scheme->makes_layers_linear) RestoreConv1D(model, results, runtime);
    if (declared.settings.exists()) model.inputs.push_back(ModelFile::Of(declared.settings.file()));
    if (!scheme->is_in_types) RemoveFromConfig(model, dtype);
  };
}

Quantisation QuantisationOf(const Model& model, const Runtime& runtime) {
  Declared declared;
  try {
    declared = FindDeclared(model);
  } catch (const Error& failure) {
    failure.RethrowUnless({kAbsent, kRefused, kDamaged, kUnsupported});
    runtime.Warn("its configuration may say that it is quantised: " + runtime.Explain(failure));
    if (const Scheme* shown = SchemeThatOwnsAny(model)) declared.name = shown->name;
  }
  const Scheme* scheme = declared.scheme();
  const auto is_scale = [](const Tensor& tensor) { return tensor.name.find("scale") != std::string::npos; };
  const bool is_plain_fp8 =
      scheme == &kFp8 && !declared.settings.exists() && std::ranges::none_of(model.tensors, is_scale);
  return {declared.name, !declared.name.empty() && !is_plain_fp8 && (scheme == nullptr || !scheme->is_in_types)};
}

}  // namespace tensormount::derive
