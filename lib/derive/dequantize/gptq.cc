// Dequantises GPTQ, as (value - zero point) * scale. Each group of input channels has its own scale and zero point. All
// tensors are stored transposed, and version 1 stores each zero point minus 1.
#include "derive/dequantize/gptq.h"

#include <fmt/core.h>

#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/scheme.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

// Adds 1 to each zero point, because GPTQ version 1 stores the zero point minus 1. Reading the result throws if a
// stored value has all its bits set. That value comes from a zero point of 0, which underflows. Some quantisers let the
// underflow corrupt the neighbouring values, and GPTQ loaders disagree on how to decode it.
Tensor PlusOne(Tensor zeros, uint32_t bits) {
  const Error ambiguous(kUnsupported, zeros.data->name(),
                        Quoted(zeros.name) + " has a zero point that readers of GPTQ version 1 disagree on",
                        "use the library that quantised it");
  const auto add = [ambiguous = std::make_exception_ptr(ambiguous), all_ones = static_cast<float>((1 << bits) - 1)](
                       const uint8_t* in, size_t count, uint8_t* out) {
    for (size_t at = 0; at < 4 * count; at += 4) {
      if (Load<float>(in + at) == all_ones) std::rethrow_exception(ambiguous);
      StoreAt<float>(out + at, Load<float>(in + at) + 1);
    }
  };
  zeros.data = Convert(zeros.data, {"plus one", 4, 4, add});
  return zeros;
}

// Checks the declared GPTQ version against one module's zero points. Versions 1 and 2 have the same layout, and some
// files declare the wrong version. In a symmetric module every zero point is the middle of the range: with 4 bits,
// version 2 stores 8 and version 1 stores 7. Returns true if the zero points confirm the declared version, and false if
// they are inconclusive. Throws if they show the other version.
bool CheckVersion(const Weights& weights, const Tensor& zeros, uint32_t bits, const GptqPacking& packing) {
  const bool is_version_1 = packing.is_version_1;
  const Bytes first = zeros.data->Head(64 * bits);
  std::vector<float> values(first.size() / bits * 8);
  // A small sample proves nothing, because a few zero points could all be equal by chance.
  if (values.size() < (packing.is_symmetric ? 8 : 32)) return false;
  BitStream(bits).widen(first.data(), values.size() / BitStream(bits).block_elements, values.data());
  const auto are_all = [&](int code) {
    return std::ranges::count(values, static_cast<float>(code)) == std::ssize(values);
  };
  const int middle = 1 << (bits - 1);
  if (!are_all(is_version_1 ? middle : middle - 1)) return are_all(is_version_1 ? middle - 1 : middle);
  weights.Refuse(fmt::format("its zero points are those of GPTQ version {}", is_version_1 ? 2 : 1), packing.relabel);
}

Config GptqFormatIn(const Config& settings) { return settings["checkpoint_format"].Or(settings["format"]); }

void CheckGptqSettings(const Model& model, const Config& settings) {
  RequireKnownGptqSettings(settings, "dynamic");
  settings["method"].RequireOneOf("gptq");
  settings["data_type"].RequireOneOf("int");
  GptqFormatIn(settings).RequireOneOf("gptq gptq_v2");
  const std::string format = GptqFormatIn(settings).Text("gptq");
  if (settings["format"].Text(format) != format) settings["format"].Refuse("which checkpoint_format contradicts");
  // The two settings files must agree, because transformers reads config.json and GPTQModel reads quantize_config.json.
  if (const Config own = Config::Of(model, "quantize_config.json");
      own.exists() && GptqFormatIn(own).Text("gptq") != format)
    GptqFormatIn(own).Refuse("which config.json contradicts");
  for (const auto& [pattern, changes] : settings["dynamic"].Members()) {
    if (changes.is_object())
      changes.RequireKnownMembers("bits group_size sym desc_act mse damp_percent act_group_aware");
  }
}

void UndoGptq(Weights& weights, const Config& settings) {
  if (!settings.exists()) {
    weights.Refuse("it looks like GPTQ, and nothing gives its settings", "put its config.json beside it");
  }
  const bool is_version_1 = GptqFormatIn(settings).Text("gptq") == "gptq";
  GptqPacking packing{.is_version_1 = is_version_1,
                      .is_symmetric = settings["sym"].is_true(),
                      .needs_group_index = settings["desc_act"].is_true(),
                      .relabel = is_version_1 ? "set checkpoint_format to gptq_v2" : "set checkpoint_format to gptq"};
  // With `dynamic`, the bit width and group size may differ between modules. So infer both from each module's tensor
  // shapes and g_idx.
  if (settings["dynamic"].is_true()) {
    packing.needs_group_index = true;
    packing.group_size = [](const Tensor& scales, uint64_t inputs) {
      return static_cast<int64_t>(DivideUp(inputs, scales.shape[0]));
    };
  } else {
    packing.bits = settings["bits"].Integer(2, 8);
    packing.group_size = [&](const Tensor&, uint64_t) { return settings["group_size"].Integer(-1, kLargestGroup); };
  }
  UndoGptqPacking(weights, packing);
}

}  // namespace

void UndoGptqPacking(Weights& weights, const GptqPacking& packing) {
  // Only the zero points of a symmetrically quantised module can confirm the GPTQ version. If all modules share their
  // settings (`packing.bits` is set), checking one is enough. Otherwise, try several in the hope of a symmetric one.
  int version_checks_left = packing.bits ? 1 : 64;
  const bool has_index = packing.needs_group_index || !weights.StemsOf("g_idx").empty();
  Runtime& runtime = weights.runtime();

  for (const std::string& module : weights.StemsOf("qweight")) {
    const Tensor& codes = weights.Take(module + "qweight", {&dtypes::kI32}, 2);
    const Tensor& zeros = weights.Take(module + "qzeros", {&dtypes::kI32}, 2);
    const Tensor& scales = weights.Take(module + "scales", {&dtypes::kF16, &dtypes::kBF16, &dtypes::kF32}, 2);
    const Tensor* index = has_index ? &weights.Take(module + "g_idx", {&dtypes::kI32}, 1) : nullptr;
    if (codes.shape.size() != 2 || codes.element_count() == 0) RefuseTensor(codes, "a matrix");
    if (scales.element_count() == 0) RefuseTensor(scales, "a matrix");
    const uint64_t outputs = codes.shape[1];
    const uint64_t bits = packing.bits.value_or(zeros.shape.back() * 32 / outputs);
    if (bits != 2 && bits != 3 && bits != 4 && bits != 8) weights.Refuse(fmt::format("it is GPTQ of {} bits", bits));
    if (version_checks_left > 0) {
      const bool is_settled = CheckVersion(weights, zeros, bits, packing);
      version_checks_left = is_settled ? 0 : version_checks_left - 1;
    }

    const uint64_t inputs = has_index ? index->element_count() : codes.shape[0] * 32 / bits;
    const int64_t size = packing.group_size(scales, inputs);
    Group group = EachRow(size > 0 ? size : Group::kAll);
    if (has_index) group.of_column = index->data;
    const Tensor stored = Recipe(zeros, BitStream(bits), {zeros.shape[0], outputs}, runtime).As(dtypes::kF32);
    weights.Put(module + "weight",
                Recipe(Transposed(codes, runtime), BitStream(bits), {outputs, inputs}, runtime)
                    .Minus(Transposed(packing.is_version_1 ? PlusOne(stored, bits) : stored, runtime), group)
                    .Times(Transposed(scales, runtime), group));
  }
}

constexpr Scheme kGptq = {.name = "gptq",
                          .owns = [](const Tensor& tensor) { return tensor.name.ends_with(".g_idx"); },
                          .undo = UndoGptq,
                          .check_settings = CheckGptqSettings,
                          .makes_layers_linear = true};

}  // namespace tensormount::derive
