// GPTQ: (code - zero) * scale, for groups of inputs. All is stored transposed, and version 1 keeps each zero less one.
#include <fmt/core.h>

#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/scheme.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

// Version 1 cannot hold a zero of 0. Writers leave all ones there, some spoiling the neighbours, and readers differ.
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

// The versions look alike, and some files are labelled wrongly. Symmetric ones give that away.
void RequireVersion(const Weights& weights, const Tensor& zeros, uint32_t bits, bool is_version_1) {
  const Bytes first = zeros.data->Head(bits);
  if (first.size() < bits) return;
  std::array<float, 8> values{};
  BitStream(bits).widen(first.data(), values.size() / BitStream(bits).block_elements, values.data());
  if (std::ranges::count(values, static_cast<float>((1 << (bits - 1)) - (is_version_1 ? 0 : 1))) < 8) return;
  weights.Refuse(fmt::format("its zero points are those of GPTQ version {}", is_version_1 ? 2 : 1),
                 fmt::format("set checkpoint_format to {}", is_version_1 ? "gptq_v2" : "gptq"));
}

void UndoGptq(Weights& weights, const Config& settings) {
  if (!settings.exists()) {
    weights.Refuse("it looks like GPTQ, and nothing gives its settings", "put its config.json beside it");
  }
  const Config format = settings["checkpoint_format"].Or(settings["format"]);
  const bool is_version_1 = format.Text("gptq") == "gptq";
  if (!is_version_1 && format.Text() != "gptq_v2") format.Refuse();
  if (settings["is_marlin_format"].is_true()) settings["is_marlin_format"].Refuse();
  if (!settings["pack_dtype"].Text("int32").ends_with("int32")) settings["pack_dtype"].Refuse();
  if (settings["rotation"].is_true()) settings["rotation"].Refuse();
  // With settings for each module, the shapes and g_idx say it all.
  const bool is_dynamic = settings["dynamic"].is_true();
  bool has_checked_version = is_dynamic || !settings["sym"].is_true();
  Runtime& runtime = weights.runtime();

  for (const std::string& module : weights.StemsOf("qweight")) {
    const Tensor& codes = weights.Take(module + "qweight", {&dtypes::kI32}, 2);
    const Tensor& zeros = weights.Take(module + "qzeros", {&dtypes::kI32}, 2);
    const Tensor& scales = weights.Take(module + "scales", {&dtypes::kF16, &dtypes::kBF16, &dtypes::kF32}, 2);
    const bool has_index = is_dynamic || settings["desc_act"].is_true() || weights.Find(module + "g_idx") != nullptr;
    const Tensor* index = has_index ? &weights.Take(module + "g_idx", {&dtypes::kI32}, 1) : nullptr;
    if (codes.shape.size() != 2 || codes.element_count() == 0) RefuseTensor(codes, "a matrix");
    if (scales.element_count() == 0) RefuseTensor(scales, "a matrix");
    const uint64_t outputs = codes.shape[1];
    const uint64_t bits = is_dynamic ? zeros.shape.back() * 32 / outputs : settings["bits"].Integer(2, 8);
    if (bits != 2 && bits != 3 && bits != 4 && bits != 8) weights.Refuse(fmt::format("it is GPTQ of {} bits", bits));
    if (!std::exchange(has_checked_version, true)) RequireVersion(weights, zeros, bits, is_version_1);

    const uint64_t inputs = has_index ? index->element_count() : codes.shape[0] * 32 / bits;
    const int64_t size =
        is_dynamic ? DivideUp(inputs, scales.shape[0]) : settings["group_size"].Integer(-1, kLargestGroup);
    Group group = EachRow(size > 0 ? size : Group::kAll);
    if (has_index) group.of_column = index->data;
    const Tensor stored = Recipe(zeros, BitStream(bits), {zeros.shape[0], outputs}, runtime).As(dtypes::kF32);
    weights.Put(module + "weight", Recipe(Transposed(codes, runtime), BitStream(bits), {outputs, inputs}, runtime)
                                       .Minus(Transposed(is_version_1 ? PlusOne(stored, bits) : stored, runtime), group)
                                       .Times(Transposed(scales, runtime), group));
  }
}

}  // namespace

constexpr Scheme kGptq = {.name = "gptq",
                          .owns = [](const Tensor& tensor) { return tensor.name.ends_with(".g_idx"); },
                          .undo = UndoGptq,
                          .makes_layers_linear = true};

}  // namespace tensormount::derive
