#pragma once

// Weight tying between a model's token embedding and its output head.

#include "derive/config.h"

namespace tensormount::derive {

// How transformers ties the embedding and the head of one model. A file stores a tied matrix only once.
class Ties {
 public:
  // `config` is the model's config.json, and `adapter_config` is the adapter's adapter_config.json.
  Ties(const Config& config, const Config& adapter_config);

  bool is_head_tied() const { return is_head_tied_; }
  // Whether several layers use the embedding matrix. In an encoder-decoder model both halves always do, whatever
  // tie_word_embeddings says.
  bool is_embedding_shared() const { return is_head_tied_ || is_encoder_decoder_; }
  // Whether the embedding had a second use while the adapter was trained. False for a task such as classification,
  // which has no head that predicts tokens, unless the model is an encoder-decoder.
  bool is_tie_in_use() const { return is_encoder_decoder_ || predicts_tokens_; }
  // Whether the head can be given its own copy of the embedding. False if the head's name is unknown, or if turning off
  // tie_word_embeddings would affect more than the head.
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
