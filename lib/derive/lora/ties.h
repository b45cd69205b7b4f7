#pragma once

#include "derive/config.h"

namespace tensormount::derive {

// How transformers shares one matrix between a model's token embedding and its head. A file has it once.
class Ties {
 public:
  // The model's config.json, and the adapter's adapter_config.json.
  Ties(const Config& config, const Config& adapter_config);

  bool is_head_tied() const { return is_head_tied_; }
  // An encoder and a decoder share their embedding, whatever the setting.
  bool is_embedding_shared() const { return is_head_tied_ || is_encoder_decoder_; }
  // False if the adapter was trained with no head that predicts tokens, as for classifying.
  bool is_tie_in_use() const { return is_encoder_decoder_ || predicts_tokens_; }
  // In other models the head has a name that is not known, or the setting does more than tie it.
  bool can_untie() const { return can_untie_; }
  // As the file would have it.
  const std::string& head() const { return head_; }
  // By that name, or by one that a version of transformers gives it.
  bool IsHead(const std::string& name) const;
  // Whether a model that is loaded has the embedding under this name too.
  bool IsEmbeddingOrHead(const std::string& name) const;

 private:
  bool is_head_tied_;
  bool is_encoder_decoder_;
  bool predicts_tokens_;
  bool can_untie_;
  std::string head_;
};

}  // namespace tensormount::derive
