#include "derive/lora/ties.h"

#include "base/text.h"

namespace tensormount::derive {
namespace {

bool IsWeightOfAny(const std::string& name, std::initializer_list<std::string_view> modules) {
  const std::string_view module = ModuleOf(name);
  return name.ends_with(".weight") && std::ranges::count(modules, module.substr(module.rfind('.') + 1)) > 0;
}

}  // namespace

Ties::Ties(const Config& config)
    : is_head_tied_(config.exists() && SettingOf(config, "tie_word_embeddings").Text("true") == "true"),
      is_encoder_decoder_(config["is_encoder_decoder"].is_true()) {
  const std::string family = config["model_type"].Text();
  const std::string classes = config["architectures"].Text();
  can_untie_ = !is_encoder_decoder_ && !MatchesGlob("*bert*", family) && !config["is_decoder"].is_true() &&
               (MatchesGlob("*ForCausalLM*", classes) || family == "gpt2" || family == "openai-gpt");
  head_ = family.starts_with("gpt_neox") ? "embed_out.weight"
          : family == "biogpt"           ? "output_projection.weight"
                                         : "lm_head.weight";
}

bool Ties::IsTokenEmbedding(const std::string& name) {
  return IsWeightOfAny(name, {"embed_tokens", "wte", "word_embeddings", "embeddings", "embedding", "embed_in", "shared",
                              "tokens_embed", "tok_embeddings", "token_embedding"});
}

bool Ties::IsEmbeddingOrHead(const std::string& name) const {
  return IsTokenEmbedding(name) || (is_head_tied_ && (name == head_ || IsWeightOfAny(name, {"decoder", "proj_out"})));
}

}  // namespace tensormount::derive
