// Dequantises bitsandbytes. A 4-bit weight has its codebook and settings in tensors beside it. An 8-bit weight has one
// scale for each row.
#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/scheme.h"
#include "model/limits.h"

namespace tensormount::derive {
namespace {

uint64_t BlockSizeIn(const Config& setting) {
  const int64_t size = setting.Integer(2, 1 << 20);
  if (size % 2 != 0) setting.Refuse();
  return size;
}

// Removes the per-block scales (absmax) from `weights` and returns them as F32. With double quantisation, the scales
// are themselves quantised, and are decoded here.
Tensor TakeAbsmax(Weights& weights, const std::string& name, const Config& state) {
  if (!state["nested_blocksize"].exists()) return weights.Take(name + ".absmax", {&dtypes::kF32});
  const Tensor& codes = weights.Take(name + ".absmax", {&dtypes::kU8});
  const uint64_t size = BlockSizeIn(state["nested_blocksize"]);
  return Recipe::Flat(codes, BitStream(8), codes.shape, size, weights.runtime())
      .LookUp(weights.Take(name + ".nested_quant_map"))
      .Times(weights.Take(name + ".nested_absmax"), EachRow(size))
      .Plus(Constant(static_cast<float>(state["nested_offset"].Real())))
      .As(dtypes::kF32);
}

// Dequantises the 4-bit weight `name`. Its dtype is not checked, because bnb_4bit_quant_storage lets the packed bytes
// be labelled as any type.
void UndoFourBits(Weights& weights, const std::string& name, const Tensor& json) {
  const Config state = Config::In(json.data, "tensor " + Quoted(json.name));
  state.RequireKnownMembers("quant_type blocksize dtype shape nested_blocksize nested_dtype nested_offset");
  if (state["nested_offset"].exists() && !state["nested_blocksize"].exists()) state["nested_blocksize"].Refuse();
  Shape shape;
  for (const Config& size : state["shape"].Items()) shape.push_back(size.Integer(0, int64_t{1} << 40));
  if (shape.empty() || shape.size() > kMaxDimensions) state["shape"].Refuse();
  const uint64_t size = BlockSizeIn(state["blocksize"]);
  weights.Put(name, Recipe::Flat(weights.Take(name), kHighNibbleFirst, shape, size, weights.runtime())
                        .LookUp(weights.Take(name + ".quant_map"))
                        .Times(TakeAbsmax(weights, name, state), EachRow(size)));
}

void UndoEightBits(Weights& weights, const std::string& module) {
  const Tensor* layout = weights.TakeIfThere(module + ".weight_format");
  if (layout != nullptr && layout->data->Head(8).text().find_first_not_of('\0') != std::string_view::npos) {
    weights.Refuse(Quoted(module) + " is in a tiled layout");
  }
  weights.Put(module + ".weight", Recipe(weights.Take(module + ".weight", {&dtypes::kI8}, 2), weights.runtime())
                                      .Times(weights.Take(module + ".SCB"), EachRow())
                                      .Times(Constant(1.0F / 127)));
}

void UndoBitsAndBytes(Weights& weights, const Config& /*settings*/) {
  for (const std::string state : {".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4"}) {
    for (const std::string& name : weights.StemsOf(state)) UndoFourBits(weights, name, weights.Take(name + state));
  }
  for (const std::string& module : weights.StemsOf(".SCB")) UndoEightBits(weights, module);
}

// The values of these settings are not needed, because each weight's own quant_state has the same information.
void CheckBitsAndBytesSettings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(
      settings,
      "load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit bnb_4bit_compute_dtype bnb_4bit_quant_storage "
      "bnb_4bit_quant_type bnb_4bit_use_double_quant llm_int8_enable_fp32_cpu_offload "
      "llm_int8_has_fp16_weight llm_int8_skip_modules llm_int8_threshold");
}

bool IsBitsAndBytesState(const Tensor& tensor) {
  return tensor.name.ends_with(".SCB") || tensor.name.ends_with(".quant_map") ||
         tensor.name.find(".quant_state.bitsandbytes__") != std::string::npos;
}

}  // namespace

constexpr Scheme kBitsAndBytes = {.name = "bitsandbytes",
                                  .owns = IsBitsAndBytesState,
                                  .undo = UndoBitsAndBytes,
                                  .check_settings = CheckBitsAndBytesSettings,
                                  .makes_layers_linear = true};

}  // namespace tensormount::derive
