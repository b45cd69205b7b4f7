// Dequantises AWQ's GEMM layout, as (value - zero point) * scale. Matrices are stored transposed, as in GPTQ. Unlike in
// GPTQ, each 32-bit word packs the values of eight outputs, in interleaved order.
#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/gptq.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

void CheckAwqSettings(const Model& /*model*/, const Config& settings) {
  RequireKnownGptqSettings(settings, "version zero_point w_bit q_group_size");
  settings["data_type"].RequireOneOf("int");
  for (const char* layout : {"version", "format", "checkpoint_format"}) settings[layout].RequireOneOf("gemm GEMM");
  settings["method"].RequireOneOf("awq");
  // Both values of zero_point decode in the same way, because a symmetric model also stores its zero points.
  settings["zero_point"].RequireOneOf("true false");
  settings["desc_act"].RequireOneOf("false");
  if (settings["backend"].Text() == "llm-awq") settings["backend"].Refuse();
}

void UndoAwq(Weights& weights, const Config& settings) {
  if (!settings.exists()) {
    weights.Refuse("it looks like AWQ or GPTQ, and nothing gives its settings", "put its config.json beside it");
  }
  settings["bits"].Or(settings["w_bit"]).Integer(4, 4);
  const int64_t size = settings["group_size"].Or(settings["q_group_size"]).Integer(-1, kLargestGroup);
  UndoAwqPacking(weights, [size](const Tensor&, uint64_t) { return size; });
}

}  // namespace

void UndoAwqPacking(Weights& weights, const GroupSizeOf& group_size) {
  constexpr std::array<uint8_t, 8> kColumns = {0, 2, 4, 6, 1, 3, 5, 7};
  Runtime& runtime = weights.runtime();

  for (const std::string& module : weights.StemsOf("qweight")) {
    const Tensor codes = TransposedNibbles(weights.Take(module + "qweight", {&dtypes::kI32}, 2), kColumns, runtime);
    const Tensor zeros = TransposedNibbles(weights.Take(module + "qzeros", {&dtypes::kI32}, 2), kColumns, runtime);
    const Tensor& scales = weights.Take(module + "scales", {&dtypes::kF16, &dtypes::kBF16, &dtypes::kF32}, 2);
    const int64_t size = group_size(scales, codes.shape.back());
    const Group group = EachRow(size > 0 ? size : Group::kAll);
    weights.Put(module + "weight",
                Recipe(codes, runtime).Minus(zeros, group).Times(Transposed(scales, runtime), group));
  }
  // Any remaining ".scales" tensor belongs to an activation. In MPT, Falcon and BLOOM, AWQ adds a module that divides
  // the activation function's output by these scales. An unquantised model has no such module.
  for (const std::string& module : weights.StemsOf(".scales")) {
    weights.Refuse("it scales the activation " + Quoted(module) + ", which a plain model cannot do");
  }
}

constexpr Scheme kAwq = {.name = "awq",
                         .owns = [](const Tensor& tensor) { return tensor.name.ends_with(".qweight"); },
                         .undo = UndoAwq,
                         .check_settings = CheckAwqSettings,
                         .makes_layers_linear = true};

}  // namespace tensormount::derive
