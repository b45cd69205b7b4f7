#include "derive/hub_names.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "derive/computed.h"
#include "derive/dequantize/recipe.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

struct DecoderFamily {
  std::string_view architecture;
  bool interleaves_heads = false;
  bool adds_one_to_norms = false;
};

constexpr DecoderFamily kDecoderFamilies[] = {{"llama", true},
                                              {"granite", true},
                                              {"smollm3", true},
                                              {"qwen2"},
                                              {"qwen3"},
                                              {"qwen2moe"},
                                              {"qwen3moe"},
                                              {"phi3"},
                                              {"olmo2"},
                                              {"gemma", false, true},
                                              {"gemma2", false, true},
                                              {"gemma3", false, true}};

// Maps GGUF module names to Hugging Face names. A GGUF name may be listed with several Hugging Face names. The first
// one that exists in the model is then used. {} stands for an expert's number.
constexpr std::pair<std::string_view, std::string_view> kHubModules[] = {
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_qkv", "self_attn.qkv_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_up", "mlp.gate_up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_inp", "block_sparse_moe.gate"},
    {"ffn_gate_exps", "mlp.experts.{}.gate_proj"},
    {"ffn_gate_exps", "block_sparse_moe.experts.{}.w1"},
    {"ffn_down_exps", "mlp.experts.{}.down_proj"},
    {"ffn_down_exps", "block_sparse_moe.experts.{}.w2"},
    {"ffn_up_exps", "mlp.experts.{}.up_proj"},
    {"ffn_up_exps", "block_sparse_moe.experts.{}.w3"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"}};

std::string ValueOf(const Model& model, const std::string& key) {
  const auto entry = std::ranges::find(model.metadata, key, &MetadataEntry::key);
  return entry == model.metadata.end() ? "" : entry->value;
}

// A parsed GGUF tensor name, such as blk.3.attn_q.weight.
struct GgufName {
  explicit GgufName(std::string_view name) {
    if (const size_t dot = name.find('.', 4); name.starts_with("blk.") && dot != std::string_view::npos) {
      layer = fmt::format("model.layers.{}.", name.substr(4, dot - 4));
      name.remove_prefix(dot + 1);
    }
    module = name.substr(0, name.find('.'));
    parameter = name.substr(module.size());
  }

  std::string On(std::string_view hub_module, uint64_t expert) const {
    return layer + fmt::format(fmt::runtime(hub_module), expert) + parameter;
  }

  std::string layer;  // The layer's prefix in Hugging Face form, such as "model.layers.3.".
  std::string module;
  std::string parameter;
};

// Restores the row order of a Q or K matrix. A GGUF interleaves the rows of the two halves of each head.
SourcePtr Deinterleaved(const Tensor& tensor, uint64_t heads, Runtime& runtime) {
  if (tensor.shape.empty() || tensor.data->size() == 0 || heads == 0 || heads > tensor.shape[0] ||
      tensor.shape[0] % (2 * heads) != 0 || tensor.data->size() % tensor.shape[0] != 0) {
    return tensor.data;
  }
  const uint64_t row = tensor.data->size() / tensor.shape[0];
  const uint64_t half = tensor.shape[0] / heads / 2;
  return Gather(tensor.data, 1, {heads, 2, half, row}, {2 * half * row, row, 2 * row, 1}, runtime);
}

}  // namespace

bool PairWithHubModel(Model& gguf, Model& hub, Runtime& runtime) {
  const std::string architecture = ValueOf(gguf, "general.architecture");
  const auto* family = std::ranges::find(kDecoderFamilies, architecture, &DecoderFamily::architecture);
  if (family == std::end(kDecoderFamilies)) return false;
  const uint64_t heads = ParseWhole(ValueOf(gguf, architecture + ".attention.head_count")).value_or(0);
  const uint64_t key_heads = ParseWhole(ValueOf(gguf, architecture + ".attention.head_count_kv")).value_or(heads);
  std::map<std::string, Tensor*> on_hub;
  for (Tensor& tensor : hub.tensors) on_hub.emplace(tensor.name, &tensor);

  std::vector<Tensor> tensors;
  bool has_paired = false;
  for (Tensor tensor : gguf.tensors) {
    const GgufName name(tensor.name);
    const auto* match = std::ranges::find_if(kHubModules, [&](const auto& one) {
      return one.first == name.module && on_hub.contains(name.On(one.second, 0));
    });
    if (match == std::end(kHubModules)) {
      tensors.push_back(std::move(tensor));
      continue;
    }
    has_paired = true;
    tensor.name = name.On(match->second, 0);
    Tensor& other = *on_hub.at(tensor.name);
    if (family->interleaves_heads && (name.module == "attn_q" || name.module == "attn_k")) {
      tensor.data = Deinterleaved(tensor, name.module == "attn_q" ? heads : key_heads, runtime);
    }
    if (family->adds_one_to_norms && name.module.ends_with("norm") && IsOrdinaryFloat(*other.dtype)) {
      other = Recipe(other, runtime).Plus(Constant(1)).As(dtypes::kF32);
    }
    if (name.module == "ffn_gate_inp_shexp" && tensor.shape.size() == 1) tensor.shape.insert(tensor.shape.begin(), 1);
    if (!name.module.ends_with("_exps") || tensor.shape.size() != 3 || tensor.shape[0] > hub.tensors.size() ||
        tensor.data->size() == 0) {
      tensors.push_back(std::move(tensor));
      continue;
    }
    const uint64_t size = tensor.data->size() / tensor.shape[0];
    for (uint64_t expert = 0; expert < tensor.shape[0]; ++expert) {
      tensors.push_back({name.On(match->second, expert),
                         tensor.dtype,
                         {tensor.shape[1], tensor.shape[2]},
                         Slice(tensor.data, {expert * size, size})});
    }
  }
  if (has_paired) gguf.tensors = std::move(tensors);
  return has_paired;
}

}  // namespace tensormount::derive
