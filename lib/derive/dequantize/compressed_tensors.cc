// Dequantises the compressed-tensors library's models. Their settings sort modules into groups (config_groups), and
// each group has its own number format and scale granularity.
#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"
#include "derive/pattern.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

// Finds the entry of config_groups that applies to a module. Like compressed-tensors itself, it tries the module's
// name, then regular expressions, then the module's class.
class Targets {
 public:
  explicit Targets(const Config& settings) {
    for (const auto& [name, group] : settings["config_groups"].Members()) {
      if (!group["weights"].exists()) continue;
      for (const Config& target : group["targets"].Items()) groups_[target.Text()] = group;
    }
    for (const auto& [target, group] : groups_) {
      if (target.starts_with("re:")) {
        patterns_.Add(target.substr(3), group["targets"]);
        groups_of_patterns_.push_back(group);
      }
      const bool is_class =
          !target.empty() && std::isupper(AsBytes(target)[0]) != 0 && target.find('.') == std::string::npos;
      if (is_class) classes_.push_back(group);
    }
  }

  // Returns the entry of config_groups that applies to `module`. If that is uncertain, the result's exists() is false.
  Config GroupOf(const std::string& module) {
    if (groups_.contains(module)) return groups_.at(module);
    if (const std::optional<size_t> match = patterns_.FirstMatch(module)) return groups_of_patterns_[*match];
    // The file does not record a module's PyTorch class, so guess the class from the name.
    const bool is_embedding =
        module.ends_with("embed_tokens") || module.ends_with("embeddings") || module.ends_with("wte");
    const char* likely = is_embedding ? "Embedding" : "Linear";
    if (groups_.contains(likely) && classes_.size() == groups_.count("Embedding") + groups_.count("Linear")) {
      return groups_.at(likely);
    }
    const auto is_like_first = [&](const Config& group) {
      return group["weights"].Text() == classes_[0]["weights"].Text();
    };
    return !classes_.empty() && std::ranges::all_of(classes_, is_like_first) ? classes_[0] : Config();
  }

 private:
  std::map<std::string, Config> groups_;
  PatternList patterns_;
  std::vector<Config> groups_of_patterns_;
  std::vector<Config> classes_;
};

Group SharingOf(const Config& arguments) {
  const auto size = [](const Config& number) { return static_cast<uint64_t>(number.Integer(1, kLargestGroup)); };
  const std::string strategy = arguments["strategy"].Text();
  if (strategy == "tensor") return {};
  if (strategy == "channel") return EachRow();
  if (strategy == "group" || strategy == "tensor_group") return EachRow(size(arguments["group_size"]));
  if (strategy != "block") arguments["strategy"].Refuse();
  const std::vector<Config> sides = arguments["block_structure"].Items();
  if (sides.size() != 2) arguments["block_structure"].Refuse();
  return {size(sides[0]), size(sides[1])};
}

Shape ReadShape(const Tensor& numbers, const Tensor& codes, Runtime& runtime) {
  if (numbers.shape != Shape{codes.shape.size()}) RefuseTensor(numbers, "a shape");
  std::vector<double> sizes(codes.shape.size());
  ValueReader(numbers, runtime).Read<double>(0, sizes, {});
  if (!std::equal(sizes.begin(), sizes.end() - 1, codes.shape.begin()) || sizes.back() < 0 || sizes.back() > 0x1p40) {
    RefuseTensor(codes, "the shape that " + Quoted(numbers.name) + " gives");
  }
  return {sizes.begin(), sizes.end()};
}

// Starts dequantising the weight `name` from integers that are packed into I32 words. Each integer is stored with half
// its range added: with 4 bits, -8 to 7 is stored as 0 to 15. Packed zero points have the same offset.
Recipe PackedIntegers(Weights& weights, const std::string& name, const Config& arguments, const Group& group) {
  Runtime& runtime = weights.runtime();
  const auto bits = static_cast<uint32_t>(arguments["num_bits"].Integer(1, 8));
  const Tensor& codes = weights.Take(name + "_packed", {&dtypes::kI32}, 2);
  const Shape shape = ReadShape(weights.Take(name + "_shape", {&dtypes::kI64, &dtypes::kI32}), codes, runtime);
  // Older versions of compressed-tensors padded each word, so that no value crossed a word boundary. That layout is not
  // supported. So refuse the tensor if the padded layout would give the same number of words in a row.
  const bool may_be_older = 32 % bits != 0 && DivideUp(shape.back(), 32 / bits) == codes.shape.back();
  if (may_be_older || codes.shape.back() != DivideUp(shape.back() * bits, 32)) {
    RefuseTensor(codes, "codes that run on from word to word");
  }
  Recipe recipe(codes, BitStream(bits), shape, runtime);
  const Tensor middle = Constant(static_cast<float>(1 << (bits - 1)));
  const Tensor* zeros = weights.Find(name + "_zero_point");
  if (zeros == nullptr || *zeros->dtype != dtypes::kI32) return recipe.Minus(middle);
  const Tensor packed = Transposed(weights.Take(zeros->name, {&dtypes::kI32}, 2), runtime);
  Shape unpacked = packed.shape;
  unpacked.back() = shape.rbegin()[1];
  return recipe.Minus(Transposed(Recipe(packed, BitStream(bits), unpacked, runtime).As(dtypes::kF32), runtime), group);
}

void UndoModule(Weights& weights, const std::string& name, const Config& format, const Config& arguments) {
  Runtime& runtime = weights.runtime();
  Group group = SharingOf(arguments);
  const bool is_reordered = IsListedIn("group dynamic true", arguments["actorder"].Text("none"));
  const Tensor* index =
      is_reordered || weights.Find(name + "_g_idx") ? &weights.Take(name + "_g_idx", {&dtypes::kI32}) : nullptr;
  if (index != nullptr) group.of_column = index->data;
  const bool is_symmetric = arguments["symmetric"].Text("true") == "true";
  if (!is_symmetric && weights.Find(name + "_zero_point") == nullptr) weights.Take(name + "_zero_point");

  const std::string kind = format.Text();
  std::optional<Recipe> recipe;
  if (kind == "pack-quantized") {
    arguments["type"].RequireOneOf("int");
    recipe = PackedIntegers(weights, name, arguments, group);
  } else if (kind == "nvfp4-pack-quantized" || kind == "mxfp4-pack-quantized") {
    recipe = Fp4Recipe(weights.Take(name + "_packed", {&dtypes::kU8}, 2), runtime);
  } else if (kind == "float-quantized" || kind == "int-quantized" || kind == "naive-quantized" ||
             kind == "mxfp8-quantized") {
    recipe.emplace(weights.Take(name, {&dtypes::kF8E4M3, &dtypes::kI8}, 2), runtime);
  } else {
    format.Refuse();
  }
  if (const Tensor* zeros = weights.TakeIfThere(name + "_zero_point")) recipe->Minus(*zeros, group);
  Tensor scales = Reinterpreted(weights.Take(name + "_scale"), dtypes::kF8E8M0);
  if (kind.starts_with("nvfp4") || arguments["strategy"].Text() == "tensor_group") {
    scales = Recipe(scales, runtime).DividedBy(weights.Take(name + "_global_scale")).As(dtypes::kF32);
  }
  weights.Put(name, recipe->Times(scales, group));
}

void CheckCompressedTensorsSettings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(settings,
                       "config_groups format quantization_status sparsity_config global_compression_ratio version "
                       "run_compressed attention_input_activations");
  settings["sparsity_config"]["format"].RequireOneOf("dense");
  for (const auto& [name, group] : settings["config_groups"].Members()) {
    group.RequireKnownMembers("targets weights format input_activations output_activations");
    group["weights"].RequireKnownMembers(
        "num_bits type symmetric strategy group_size block_structure actorder scale_dtype zp_dtype observer "
        "observer_kwargs");
  }
}

void UndoCompressedTensors(Weights& weights, const Config& settings) {
  if (!settings.exists()) {
    weights.Refuse("it looks like compressed-tensors, and nothing gives its settings", "put its config.json beside it");
  }
  Targets targets(settings);
  for (const std::string& module : weights.StemsOf(".weight_scale")) {
    const Config group = targets.GroupOf(module);
    if (!group.exists()) weights.Refuse("it is not certain which of config_groups " + Quoted(module) + " is in");
    UndoModule(weights, module + ".weight", group["format"].Or(settings["format"]), group["weights"]);
  }
}

}  // namespace

const Scheme kCompressedTensors = {"compressed-tensors",
                                   [](const Tensor& tensor) { return tensor.name.ends_with(".weight_packed"); },
                                   UndoCompressedTensors, CheckCompressedTensorsSettings};

}  // namespace tensormount::derive
