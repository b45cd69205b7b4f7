#include "derive/lora/ties.h"

#include "base/text.h"

namespace tensormount::derive {
namespace {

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

// Without a config.json, a model that predicts tokens may be tied for all that is known.
Ties::Ties(const Config& config, const Config& adapter_config)
    : is_encoder_decoder_(config["is_encoder_decoder"].is_true()),
      predicts_tokens_(PredictsTokens(config, adapter_config)) {
  is_head_tied_ =
      (config.exists() || predicts_tokens_) && SettingOf(config, "tie_word_embeddings").Text("true") == "true";
  const std::string family = config["model_type"].Text();
  const std::string classes = config["architectures"].Text();
  can_untie_ = !is_encoder_decoder_ && !MatchesGlob("*bert*", family) && !config["is_decoder"].is_true() &&
               (MatchesGlob("*ForCausalLM*", classes) || family == "gpt2" || family == "openai-gpt");
  head_ = family.starts_with("gpt_neox") ? "embed_out.weight"
          : family == "biogpt"           ? "output_projection.weight"
                                         : "lm_head.weight";
}

bool Ties::IsEmbeddingOrHead(const std::string& name) const {
  return IsTokenEmbedding(name) ||
         (is_head_tied_ &&
          (name == head_ ||
           (name.ends_with(".weight") && IsListedIn("decoder proj_out vocab_projector", LastStepOf(ModuleOf(name))))));
}

}  // namespace tensormount::derive
