#include "derive/lora/experts.h"

#include "base/text.h"
#include "derive/computed.h"
#include "derive/lora/merge.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

Tensor MatrixOf(const Tensor& stack, uint64_t expert) {
  const uint64_t size = stack.data->size() / stack.shape[0];
  return {stack.name, stack.dtype, {stack.shape[1], stack.shape[2]}, Slice(stack.data, {expert * size, size})};
}

}  // namespace

// The axis order depends on the PEFT version that trained the adapter. Adapters record that version from 0.18 on.
// - Up to 0.18.1, PEFT assumes that all stacked expert weights are [experts, in, out].
// - 0.19.0 asks the model for its axis order, but inverts the answer.
// - From 0.19.1, PEFT uses the model's answer.
std::optional<bool> IsSquareStackByInput(const LoadedNames& names, const Config& adapter_config,
                                         std::optional<bool> others_by_input) {
  // If the model family stacks its experts as [experts, in, out], PEFT's version does not settle the order. These
  // families load their experts unchanged, so transformers 4 could have trained the adapter, and transformers 4 did not
  // tell PEFT the order. So prefer the order that the adapter's non-square expert weights show.
  if (others_by_input && names.are_experts_transposed().value_or(false)) return others_by_input;
  const std::string version = adapter_config["peft_version"].Text("0.17");
  const bool asks_model = !NaturalLess(version, "0.19.1") && !version.starts_with("0.19.1.dev");
  if (asks_model) return names.are_experts_transposed();
  if (NaturalLess(version, "0.18.2") && names.are_experts_transposed().value_or(false)) return true;
  return std::nullopt;
}

Tensor MergedExperts(const Tensor& stack, const Update& update, float scale, bool is_by_input, Runtime& runtime) {
  const uint64_t experts = stack.shape[0];
  const uint64_t rank = update.a->shape[0] / experts;
  Tensor a = *update.a;
  a.shape = {experts, rank, a.shape[1]};
  Tensor b = *update.b;
  b.shape = {experts, b.shape[0], rank};
  b.data =
      Gather(b.data, b.dtype->block_bytes, b.shape, {1, rank * experts, experts}, runtime, CachePolicy::kOnRequest);
  const Tensor left = is_by_input ? Transposed(a, runtime) : b;
  const Tensor right = is_by_input ? Transposed(b, runtime) : a;

  std::vector<SourcePtr> matrices;
  for (uint64_t expert = 0; expert < experts; ++expert) {
    LowRankSum sum{MatrixOf(stack, expert), MatrixOf(left, expert), MatrixOf(right, expert), scale};
    sum.rounds_product = true;
    matrices.push_back(Merged(sum, runtime).data);
  }
  return {stack.name, stack.dtype, stack.shape, Concat(std::move(matrices))};
}

}  // namespace tensormount::derive
