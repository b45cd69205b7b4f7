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
  // Whether several layers use the embedding matrix. An encoder and a decoder always share the matrix, even if
  // tie_word_embeddings is false.
  bool is_embedding_shared() const { return is_head_tied_ || is_encoder_decoder_; }
  // Whether a second layer could use the embedding matrix during the adapter's training. That layer is either a head
  // that predicts tokens, or the decoder of an encoder-decoder model. A plain classifier has neither.
  bool is_tie_in_use() const { return is_encoder_decoder_ || predicts_tokens_; }
  // Whether the output head can be given its own copy of the embedding matrix. That requires knowing the head's name,
  // and setting tie_word_embeddings to false. So it is impossible if that setting also ties other layers.
  bool can_untie() const { return can_untie_; }
  // The file's name for the output head's weight, such as "lm_head.weight". A file with a tied head omits this tensor.
  const std::string& head() const { return head_; }
  // Whether `name` is head(), or a name that some version of transformers gives the head.
  bool IsHead(const std::string& name) const;
  // Whether `name` is the token embedding, or an output head that is tied to the embedding.
  bool IsEmbeddingOrHead(const std::string& name) const;

 private:
  bool is_head_tied_;
  bool is_encoder_decoder_;
  bool predicts_tokens_;
  bool can_untie_;
  std::string head_;
};

}  // namespace tensormount::derive
