#include "derive/lora/ties.h"

#include "base/text.h"

namespace tensormount::derive {
namespace {

// Families whose head is lm_head, although their class name does not contain ForCausalLM.
constexpr std::string_view kMultimodalFamilies =
    "aya_vision gemma3 internvl llava llava_next llava_onevision mistral3 paligemma qwen2_5_vl qwen2_vl qwen3_5 "
    "qwen3_vl";

bool PredictsTokens(const Config& config, const Config& adapter_config) {
  const std::string task = adapter_config["task_type"].Text();
  if (IsListedIn("SEQ_CLS TOKEN_CLS QUESTION_ANS FEATURE_EXTRACTION", task)) return false;
  if (!task.empty()) return true;
  const std::vector<Config> saved_as = config["architectures"].Items();
  const std::string name =
      adapter_config["auto_mapping"]["base_model_class"].Text(saved_as.empty() ? "" : saved_as[0].Text());
  const bool is_bare = name.ends_with("Model") && name.find("Head") == std::string::npos;
  return config.exists() && !is_bare && !name.ends_with("Classification") && !name.ends_with("QuestionAnswering");
}

}  // namespace

// Without a config.json, a model that predicts tokens is assumed to tie its output head to its embedding.
Ties::Ties(const Config& config, const Config& adapter_config)
    : is_encoder_decoder_(config["is_encoder_decoder"].is_true()),
      predicts_tokens_(PredictsTokens(config, adapter_config)) {
  is_head_tied_ =
      (config.exists() || predicts_tokens_) && SettingOf(config, "tie_word_embeddings").Text("true") == "true";
  // Earlier versions of transformers read a multimodal model's tie_word_embeddings from text_config, so accept a true
  // value there too.
  is_head_tied_ |= config["text_config"]["tie_word_embeddings"].is_true();
  const std::string family = config["model_type"].Text();
  const std::string classes = config["architectures"].Text();
  can_untie_ = !is_encoder_decoder_ && !MatchesGlob("*bert*", family) && !config["is_decoder"].is_true() &&
               (MatchesGlob("*ForCausalLM*", classes) || IsListedIn("gpt2 openai-gpt", family) ||
                IsListedIn(kMultimodalFamilies, family));
  head_ = family.starts_with("gpt_neox") ? "embed_out.weight"
          : family == "biogpt"           ? "output_projection.weight"
                                         : "lm_head.weight";
}

bool Ties::IsHead(const std::string& name) const {
  return name == head_ || name == "lm_head.weight" || name == "language_model.lm_head.weight";
}

bool Ties::IsEmbeddingOrHead(const std::string& name) const {
  return IsTokenEmbedding(name) ||
         (is_head_tied_ &&
          (IsHead(name) || (name.ends_with(".weight") &&
                            IsListedIn("decoder proj_out vocab_projector", LastComponentOf(ModuleOf(name))))));
}

}  // namespace tensormount::derive
