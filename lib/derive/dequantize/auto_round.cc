// Dequantises Intel's AutoRound. It stores integers in the layout of GPTQ (version 1 or 2) or AWQ, and floats as FP8,
// MXFP8, MXFP4 or NVFP4. Each module may have its own settings.
#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/gptq.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

constexpr std::string_view kActivationSettings = "act_bits act_data_type act_dynamic act_group_size act_sym";
constexpr std::string_view kFloatDataTypes = "fp mx_fp mx_fp_rceil nv_fp";

bool StoresFloats(const Config& settings) { return IsListedIn(kFloatDataTypes, settings["data_type"].Text()); }

void CheckAutoRoundSettings(const Model& /*model*/, const Config& settings) {
  const bool stores_floats = StoresFloats(settings);
  const auto check_type = [&](const Config& module) {
    module["data_type"].RequireOneOf(stores_floats ? kFloatDataTypes : "int");
    if (stores_floats) module["bits"].RequireOneOf("4 8");
  };
  check_type(settings);
  const std::string activations(kActivationSettings);
  RequireKnownGptqSettings(settings, activations +
                                         " packing_format extra_config static_kv_dtype static_kv_granularity "
                                         "static_attention_dtype static_attention_granularity activation_scheme fmt");
  for (const auto& [pattern, own] : settings["extra_config"].Members()) {
    own.RequireKnownMembers(activations + " bits group_size sym data_type");
    const bool is_left_plain = own["bits"].exists() && own["bits"].Real() >= 16;
    if (!is_left_plain) check_type(own);
  }
}

// Dequantises the weight `name`. The types of the module's tensors show which float format it has.
Recipe AutoRoundFloats(Weights& weights, const std::string& name) {
  Runtime& runtime = weights.runtime();
  const Tensor scale = Reinterpreted(weights.Take(name + "_scale"), dtypes::kF8E8M0);
  const bool is_mx = *scale.dtype == dtypes::kF8E8M0;
  if (weights.Find(name + "_packed") == nullptr) {
    Recipe recipe(weights.Take(name, {&dtypes::kF8E4M3, &dtypes::kF8E5M2}, 2), runtime);
    if (!is_mx && !IsOrdinaryFloat(*scale.dtype)) RefuseTensor(scale, "a wider float");
    return recipe.Times(scale, is_mx ? EachRow(kMxBlock) : GroupOfScale(recipe, scale));
  }
  Recipe recipe = Fp4Recipe(weights.Take(name + "_packed", {&dtypes::kU8}, 2), runtime);
  if (is_mx) return recipe.Times(scale, EachRow(kMxBlock));
  if (*scale.dtype != dtypes::kF8E4M3) RefuseTensor(scale, "U8 or F8_E4M3");
  // AutoRound's NVFP4 uses the same tensor names as the compressed-tensors library, but applies the two scales in a
  // different order.
  const Tensor reciprocal =
      Recipe(Constant(1), runtime).DividedBy(weights.Take(name + "_global_scale")).As(dtypes::kF32);
  return recipe.Times(reciprocal).Times(scale, EachRow(16));
}

void UndoAutoRoundFloats(Weights& weights) {
  const Config config = Config::Of(weights.model(), "config.json");
  for (const std::string& module : weights.StemsOf(".weight_scale")) {
    if (IsConv1D(config, module))
      weights.Refuse(Quoted(module) + " is a Conv1D, which AutoRound's float formats store either transposed or not");
    weights.Put(module + ".weight", AutoRoundFloats(weights, module + ".weight"));
  }
}

// Returns a function that finds a module's group size. The function tries every group size that the settings mention,
// and exactly one must fit the shape of the module's scales. Looking the module up in extra_config would be unreliable,
// because extra_config uses the names from after transformers loads the model, and the file's names may differ.
GroupSizeOf GroupSizeAmong(const Config& settings) {
  std::set<int64_t> sizes = {settings["group_size"].Integer(-1, kLargestGroup)};
  for (const auto& [pattern, own] : settings["extra_config"].Members()) {
    if (own["group_size"].exists()) sizes.insert(own["group_size"].Integer(-1, kLargestGroup));
  }
  return [sizes](const Tensor& scales, uint64_t inputs) {
    std::set<uint64_t> fitting;
    for (const int64_t size : sizes) {
      const uint64_t columns = size > 0 ? std::min<uint64_t>(size, inputs) : inputs;
      if (columns > 0 && DivideUp(inputs, columns) == scales.shape[0]) fitting.insert(columns);
    }
    if (fitting.size() != 1) RefuseTensor(scales, "a shape that fits exactly one group_size");
    return static_cast<int64_t>(*fitting.begin());
  };
}

void UndoAutoRound(Weights& weights, const Config& settings) {
  const Config format = settings["packing_format"];
  if (StoresFloats(settings)) {
    format.RequireOneOf(
        "auto_round auto_round:llm_compressor auto_round:mx_fp auto_round:nv_fp auto_round:fp8 auto_round:fp8_static");
    return UndoAutoRoundFloats(weights);
  }
  if (IsListedIn("auto_round:auto_awq auto_round:awq", format.Text()))
    return UndoAwqPacking(weights, GroupSizeAmong(settings));

  // Early AutoRound releases record no packing_format, so assume the library's default. For a symmetric model,
  // UndoGptqPacking checks that guess against the zero points.
  const bool is_symmetric = settings["sym"].is_true();
  const bool is_version_1 =
      format.exists() ? IsListedIn("auto_round:auto_gptq auto_round:gptq auto", format.Text()) : is_symmetric;
  if (!is_version_1 && !IsListedIn("auto_round auto_round:gptqmodel", format.Text())) format.Refuse();
  GptqPacking packing{
      .is_version_1 = is_version_1,
      .is_symmetric = is_symmetric,
      .group_size = GroupSizeAmong(settings),
      .relabel = is_version_1 ? "set packing_format to auto_round" : "set packing_format to auto_round:auto_gptq"};
  if (!settings["extra_config"].is_true()) packing.bits = settings["bits"].Integer(2, 8);
  UndoGptqPacking(weights, packing);
}

}  // namespace

constexpr Scheme kAutoRound = {.name = "auto-round",
                               .owns = OwnsNothing,
                               .undo = UndoAutoRound,
                               .check_settings = CheckAutoRoundSettings,
                               .makes_layers_linear = true};

}  // namespace tensormount::derive
