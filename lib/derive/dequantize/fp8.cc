// Dequantises FP8 weights, whose scales are per tensor, per row, per block or absent. It also handles DeepSeek V4's
// experts, which are FP4 although the model's settings declare FP8.
#include "derive/dequantize/fp8.h"

#include "base/text.h"
#include "base/wording.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

// Whether the model uses DeepSeek's FP8 conventions, which transformers calls fine-grained FP8.
bool IsFineGrained(const Config& settings) { return IsListedIn("fp8 mxfp8", settings["quant_method"].Text()); }

const Tensor* FindFp8Scale(const Weights& weights, const std::string& name, const Config& settings) {
  std::vector<std::string> names = {name + "_scale_inv", name + "_scale"};
  if (name.ends_with("weight")) {
    const std::string module = name.substr(0, name.rfind("weight"));
    names.insert(names.end(), {module + "qscale_weight", module + "scale_weight"});
    if (IsFineGrained(settings) && module.ends_with('.')) names.push_back(module + "scale");
  }
  const auto found = std::ranges::find_if(names, [&](const std::string& one) { return weights.Find(one) != nullptr; });
  return found == names.end() ? nullptr : weights.Find(*found);
}

// Removes the scale `name` from `weights` and returns it. The caller will multiply by the scale. A scale named "*_inv"
// is refused if the model has no quantisation settings, because the name is ambiguous: DeepSeek multiplies by
// weight_scale_inv, but GPTQModel divides.
Tensor TakeMultiplier(Weights& weights, const std::string& name, const Config& settings) {
  Tensor scale = weights.Take(name);
  if (IsFineGrained(settings)) scale = Reinterpreted(scale, dtypes::kF8E8M0);
  if (scale.dtype->kind != DType::Kind::kFloat || IsFp8(*scale.dtype)) RefuseTensor(scale, "a wider float");
  if (name.ends_with("_inv") && !settings.exists()) {
    weights.Refuse("nothing says whether " + Quoted(name) + " multiplies or divides", "put its config.json beside it");
  }
  return scale;
}

// Whether `scale` has the layout that kohya's training scripts write: [outputs, blocks, 1], where each row of the
// weight is cut into equal blocks.
bool HasKohyaBlocks(const Tensor& codes, const Tensor& scale) {
  return scale.name.ends_with(".scale_weight") && codes.shape.size() == 2 && codes.element_count() > 0 &&
         scale.shape.size() == 3 && scale.shape[0] == codes.shape[0] && scale.shape[1] > 0 && scale.shape[2] == 1 &&
         codes.shape[1] % scale.shape[1] == 0;
}

Group Fp8GroupOf(const Recipe& recipe, const Tensor& codes, const Tensor& scale, const Config& settings) {
  if (HasKohyaBlocks(codes, scale)) return EachRow(codes.shape[1] / scale.shape[1]);
  const Config block_size = settings["weight_block_size"];
  if (!block_size.exists()) {
    return GroupOfScale(recipe, scale, IsFineGrained(settings) ? GuessBlockSize(codes, scale) : std::vector<Group>(),
                        "one scale, or one for each row, since no weight_block_size is given");
  }
  const std::vector<Config> sides = block_size.Items();
  if (sides.size() != 2) block_size.Refuse();
  std::vector<Group> blocks = {{static_cast<uint64_t>(sides[0].Integer(1, kLargestGroup)),
                                static_cast<uint64_t>(sides[1].Integer(1, kLargestGroup))}};
  // Experts may use MXFP8's 1x32 blocks, even though weight_block_size gives larger blocks for the other weights.
  if (*scale.dtype == dtypes::kF8E8M0) blocks.push_back(EachRow(kMxBlock));
  return GroupOfScale(recipe, scale, blocks, "a scale for each block of " + block_size.Text());
}

// FP4 experts have dtype I8 or F4, and use MXFP4's block size whatever weight_block_size says.
void UndoFp4Experts(Weights& weights, const Config& settings) {
  for (const Tensor* codes : weights.UntouchedFrom("")) {
    const bool is_bytes = *codes->dtype == dtypes::kI8;
    if ((!is_bytes && *codes->dtype != dtypes::kF4) || codes->shape.size() < 2) continue;
    const Tensor* stored_scale = FindFp8Scale(weights, codes->name, settings);
    if (stored_scale == nullptr) continue;
    const Tensor scale = TakeMultiplier(weights, stored_scale->name, settings);
    Recipe recipe = is_bytes ? Fp4Recipe(*codes, weights.runtime()) : Recipe(*codes, weights.runtime());
    weights.Put(weights.Take(codes->name).name, recipe.Times(scale, EachRow(kMxBlock)));
  }
}

// Whether the tensor could be a scale under an unknown name: a single float, or a column of floats.
bool IsShapedLikeScale(const Tensor& tensor) {
  const std::string_view last = LastComponentOf(tensor.name);
  if (tensor.dtype->kind != dtypes::kFloat || IsFp8(*tensor.dtype) || last == "weight" || last == "bias" ||
      last == "logit_scale")
    return false;
  return tensor.element_count() == 1 || (tensor.shape.size() == 2 && tensor.shape.back() == 1);
}

void UndoFp8Method(Weights& weights, const Config& settings) {
  weights.DropAll("scaled_fp8");  // ComfyUI's older files have this tensor as a marker.
  if (IsFineGrained(settings)) UndoFp4Experts(weights, settings);
  UndoFp8(weights, settings);
}

void CheckFp8Settings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(settings,
                       "weight_block_size fmt scale_fmt expert_dtype activation_scheme activation_scale_ub "
                       "weight_per_tensor act_per_tensor is_checkpoint_fp8_serialized "
                       // AutoRound's settings, which duplicate the ones above or concern activations.
                       "act_bits act_data_type act_dynamic act_group_size act_sym autoround_version bits "
                       "block_name_to_quantize data_type enable_quanted_input group_size iters nsamples seqlen sym");
  settings["bits"].RequireOneOf("8");
  settings["data_type"].RequireOneOf("fp");
  settings["sym"].RequireOneOf("true");
  settings["fmt"].RequireOneOf("e4m3 e5m2");
  settings["scale_fmt"].RequireOneOf("float ue8m0");
  settings["expert_dtype"].RequireOneOf("fp8 fp4");
}

}  // namespace

Group GroupOfScale(const Recipe& recipe, const Tensor& scale, std::vector<Group> blocks, std::string_view wanted) {
  blocks.insert(blocks.end(), {Group{}, EachRow()});
  const auto fitting = std::ranges::find_if(blocks, [&](const Group& group) { return recipe.Fits(scale, group); });
  // Refuse per-column scales. Recipe::Fits ignores axes of size 1, so for an NxN matrix it accepts [1, N] scales as if
  // they were the per-row [N, 1].
  const bool is_by_column =
      scale.shape.size() >= 2 && scale.shape.back() > 1 && fitting == blocks.end() - 1 && scale.shape.rbegin()[1] == 1;
  if (fitting == blocks.end() || is_by_column) RefuseTensor(scale, wanted);
  return *fitting;
}

Tensor ScaledByOutput(const Tensor& codes, const Tensor& scale, const DType& dtype, Runtime& runtime) {
  const uint64_t outputs = codes.shape.front();
  Shape one_for_each(codes.shape.size(), 1);
  one_for_each.front() = outputs;
  const bool is_for_all = scale.element_count() == 1;
  if (!is_for_all && scale.shape != one_for_each) RefuseTensor(scale, "one scale, or shape " + ShapeText(one_for_each));
  Tensor matrix = codes;
  if (!is_for_all && outputs > 0) matrix.shape = {outputs, codes.element_count() / outputs};
  Tensor weight = Recipe(matrix, runtime).Times(scale, is_for_all ? Group{} : EachRow()).As(dtype);
  weight.shape = codes.shape;
  return weight;
}

std::vector<Group> GuessBlockSize(const Tensor& codes, const Tensor& scale) {
  if (codes.shape.size() < 2 || scale.shape.size() != codes.shape.size()) return {};
  const auto fits = [&](int from_end, uint64_t block) {
    const uint64_t size = codes.shape.rbegin()[from_end];
    return (size < block || size % block == 0) && scale.shape.rbegin()[from_end] == DivideUp(size, block);
  };
  if (fits(1, 128) && fits(0, 128)) return {{128, 128}};
  if (*scale.dtype == dtypes::kF8E8M0 && fits(1, 1) && fits(0, kMxBlock)) return {EachRow(kMxBlock)};
  return {};
}

std::string WhyFp8MayBeScaled(const Model& model, const Config& settings) {
  if (model.is_selection || FindWorstSkipped(model.skipped, Need::kEveryWeight) != nullptr)
    return "it may be among what is left out";
  for (const MetadataEntry& entry : model.metadata) {
    if (entry.key.find("quantization") != std::string::npos)
      return "the metadata " + Quoted(entry.key) + " may promise one";
  }
  for (const Tensor& tensor : model.tensors) {
    if (IsNamedLikeScale(tensor.name) || IsShapedLikeScale(tensor)) return Quoted(tensor.name) + " may be a scale";
  }
  return settings.exists() ? "the configuration promises one" : "";
}

void UndoFp8(Weights& weights, const Config& settings) {
  const std::string doubt = WhyFp8MayBeScaled(weights.model(), settings);
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    if (!IsFp8(*tensor->dtype) || weights.Find(tensor->name) == nullptr) continue;
    if (const Tensor* stored_scale = FindFp8Scale(weights, tensor->name, settings)) {
      const Tensor scale = TakeMultiplier(weights, stored_scale->name, settings);
      Recipe recipe(weights.Take(tensor->name), weights.runtime());
      weights.Put(tensor->name, recipe.Times(scale, Fp8GroupOf(recipe, *tensor, scale, settings)));
    } else if (doubt.empty() ||
               (tensor->shape.size() < 2 && !tensor->is_quantised_data && !IsNamedLikeScale(tensor->name))) {
      weights.Cast(tensor->name);
    } else {
      weights.Refuse(Quoted(tensor->name) + " has no scale by a name that is known, but " + doubt,
                     {"open all shards, and put ", Term::kDequantizeOption,
                      " before the options that choose tensors; or else use the library that quantised it"});
    }
  }
}

constexpr Scheme kFp8 = {"fp8", [](const Tensor& tensor) { return IsFp8(*tensor.dtype); }, UndoFp8Method,
                         CheckFp8Settings};

}  // namespace tensormount::derive
