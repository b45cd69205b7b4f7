#include "model/names.h"

#include <algorithm>
#include <initializer_list>

namespace tensormount {
namespace {

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, text) > 0;
}

}  // namespace

std::string_view ModuleOf(std::string_view tensor) {
  const size_t dot = tensor.rfind('.');
  return tensor.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::string_view LastComponentOf(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool IsTokenEmbedding(std::string_view tensor) {
  return tensor.ends_with(".weight") &&
         IsOneOf(LastComponentOf(ModuleOf(tensor)),
                 {"embed_tokens", "wte", "word_embeddings", "embeddings", "embedding", "embed_in", "shared",
                  "tokens_embed", "tok_embeddings", "token_embedding"});
}

bool IsNamedLikeScale(std::string_view tensor) {
  const std::string_view last = LastComponentOf(tensor);
  if (!ContainsAny(last, {"scale", "scaling", "Scale", "amax", "absmax"}) && last != "SCB") return false;
  const bool is_of_norm = last == "scale" && ContainsAny(LastComponentOf(ModuleOf(tensor)), {"norm", "Norm", "ln_"});
  return !is_of_norm && !ContainsAny(last, {"scale_shift", "logit_scale", "layer_scale", "ln_scale", "loss_scale",
                                            "Norm/scale", "norm/scale"});
}

bool IsActivationScale(std::string_view last_component) {
  return IsOneOf(last_component,
                 {"input_scale", "input_global_scale", "input_zero_point", "input_scale_ub", "output_scale",
                  "output_zero_point", "activation_scale", "qscale_act", "scale_input"});
}

bool IsQuantiserSetting(std::string_view key) {
  return IsOneOf(LastComponentOf(key), {"q_scheme", "q_scale", "q_zero_point", "q_axis"});
}

}  // namespace tensormount
