#pragma once

// Weight tying between a model's token embedding and its output head.

#include "derive/config.h"

namespace tensormount::derive {

// How transformers ties the embedding and the head of one model. A file stores a tied matrix only once.
class Ties {
 public:
  // The model's config.json, and the adapter's adapter_config.json.
  Ties(const Config& config, const Config& adapter_config);

  bool is_head_tied() const { return is_head_tied_; }
  // An encoder and a decoder share their embedding, whatever tie_word_embeddings says.
  bool is_embedding_shared() const { return is_head_tied_ || is_encoder_decoder_; }
  // False if the adapter was trained with no head that predicts tokens, as for classifying.
  bool is_tie_in_use() const { return is_encoder_decoder_ || predicts_tokens_; }
  // False if the head's name is unknown, or if tie_word_embeddings affects more than the head.
  bool can_untie() const { return can_untie_; }
  // The name that the head's weight would have in the file.
  const std::string& head() const { return head_; }
  // Whether `name` is head(), or a name that some version of transformers gives the head.
  bool IsHead(const std::string& name) const;
  // Whether `name` refers to the embedding matrix in the loaded model, directly or through tying.
  bool IsEmbeddingOrHead(const std::string& name) const;

 private:
  bool is_head_tied_;
  bool is_encoder_decoder_;
  bool predicts_tokens_;
  bool can_untie_;
  std::string head_;
};

}  // namespace tensormount::derive
