#include "derive/lora/lora.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/wording.h"
#include "derive/computed.h"
#include "derive/dequantize/dequantize.h"
#include "derive/inputs.h"
#include "derive/lora/adapter.h"
#include "derive/lora/base_model.h"
#include "derive/lora/base_name.h"
#include "derive/lora/experts.h"
#include "derive/lora/labels.h"
#include "derive/lora/merge.h"
#include "derive/lora/targets.h"
#include "derive/lora/ties.h"
#include "derive/lora/wrapped_base.h"
#include "model/limits.h"
#include "model/values.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

class Merging {
 public:
  Merging(Model& model, const Adapter& adapter, Runtime& runtime)
      : model_(model),
        config_(Config::Of(model, "config.json")),
        names_(config_, adapter.config),
        base_(model, names_),
        scaling_(adapter.config),
        ties_(config_, adapter.config),
        adapter_(adapter),
        runtime_(runtime) {}

  // Applies the whole adapter. If the embedding and the output head share one tied matrix, the order matters:
  // 1. Apply the changes that belong to both layers.
  // 2. Give the head its own copy of the matrix (UntieHead).
  // 3. Apply the changes that belong to only one layer.
  void Run() {
    const auto is_shared = [&](const std::string& name) {
      return !adapter_.IsTrainedWhole(name) && !ties_.IsHead(name);
    };
    for (const auto& [name, tensor] : adapter_.saved) {
      if (is_shared(name)) Replace(name, tensor);
    }
    for (const auto& [module, rows] : adapter_.token_rows) {
      if (is_shared(module + ".weight")) ReplaceRows(module, rows);
    }
    UntieHead();
    for (const auto& [name, tensor] : adapter_.saved) {
      if (!is_shared(name)) Replace(name, tensor);
    }
    for (const auto& [module, rows] : adapter_.token_rows) {
      if (!is_shared(module + ".weight")) ReplaceRows(module, rows);
    }
    const std::map<std::string, std::string> parameters = FindTargetedParameters(adapter_, base_);
    for (const auto& [module, parameter] : parameters) NoteAxisOrder(parameter, adapter_.updates.at(module));
    for (const auto& [module, update] : adapter_.updates) {
      if (const auto parameter = parameters.find(module); parameter != parameters.end()) {
        MergeParameter(parameter->second, update);
      } else {
        Merge(module, update);
      }
    }
    base_.Finish();
  }

 private:
  void Replace(const std::string& name, Tensor tensor) {
    Tensor* old = base_.Find(name);
    if (old == nullptr && !adapter_.IsTrainedWhole(name)) old = FindTiedTensor(name);
    if (old == nullptr) {
      if (!adapter_.IsTrainedWhole(name) || !IsNewHead(name, tensor)) base_.FailToMatch(tensor);
      tensor.name = name;
      return base_.Add(std::move(tensor));
    }
    // The first dimension may differ, because the adapter may change the size of the vocabulary or the number of
    // labels.
    const auto row_of = [](const Shape& shape) {
      return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end());
    };
    if (row_of(tensor.shape) != row_of(old->shape)) base_.FailToFit(tensor, *old);
    if (IsTokenEmbedding(old->name) && !old->shape.empty() && !tensor.shape.empty() && old->shape != tensor.shape) {
      EditConfig(model_, [&](nlohmann::json& config) {
        if (config.value("vocab_size", nlohmann::json()) == old->shape[0]) config["vocab_size"] = tensor.shape[0];
      });
      ResizeLogitsBias(tensor.shape[0]);
    }
    if (IsOrdinaryFloat(*old->dtype) && IsOrdinaryFloat(*tensor.dtype)) tensor = CastTo(*old->dtype, tensor, runtime_);
    tensor.name = old->name;
    *old = std::move(tensor);
  }

  // Resizes final_logits_bias for a vocabulary of `tokens`, padding with zeros as transformers does. BART and related
  // models have this tensor, and adapters do not save it.
  void ResizeLogitsBias(uint64_t tokens) {
    Tensor* bias = base_.Find("final_logits_bias");
    if (bias == nullptr || bias->shape.size() != 2 || bias->shape[0] != 1) return;
    const uint64_t size = tokens * bias->dtype->block_bytes;
    bias->data = Slice(Concat({bias->data, Zeros(size)}), {0, size});
    bias->shape[1] = tokens;
  }

  // Whether the adapter's tensor `name` belongs to a new head, such as a classifier. The caller found no match for
  // `name` in the base model, but transformers may only have renamed an existing module. So both of these must hold:
  // - transformers adds a head with this name for some task.
  // - No tensor of the base model could already be that head.
  bool IsNewHead(const std::string& name, const Tensor& tensor) const {
    const std::string first = name.substr(0, name.find('.'));
    const std::string module = name.find("pooler.") != std::string::npos ? "pooler" : first;
    if (module == "lm_head" && ModuleOf(ties_.head()) != module) return false;
    const auto could_be_it = [&](const Tensor& own) {
      const bool is_like_token_head = module == "lm_head" && own.shape == tensor.shape && !IsTokenEmbedding(own.name);
      return is_like_token_head || ("." + own.name).find("." + module + ".") != std::string::npos;
    };
    return IsListedIn("classifier pre_classifier classification_head score qa_outputs pooler lm_head", module) &&
           std::ranges::none_of(base_.own_tensors(), could_be_it);
  }

  Tensor* FindEmbedding() {
    // In a multimodal model, prefer "embed_tokens". The vision and audio parts may have embeddings too, under the other
    // names that IsTokenEmbedding accepts.
    auto found = std::ranges::find_if(model_.tensors, [&](const Tensor& tensor) {
      return config_["text_config"].exists() && tensor.name.ends_with("embed_tokens.weight");
    });
    if (found == model_.tensors.end()) found = std::ranges::find_if(model_.tensors, IsTokenEmbedding, &Tensor::name);
    return found == model_.tensors.end() ? nullptr : &*found;
  }

  // A file stores tied tensors only once. If `name` is such an omitted duplicate, returns the stored tensor. Returns
  // null for any other name.
  Tensor* FindTiedTensor(const std::string& name) {
    constexpr std::string_view kBias = "decoder.bias";
    if (name.ends_with(kBias)) return base_.Find(name.substr(0, name.size() - kBias.size()) + "bias");
    return ties_.is_embedding_shared() && ties_.IsEmbeddingOrHead(name) ? FindEmbedding() : nullptr;
  }

  void ReplaceRows(const std::string& module, const Tensor& rows) {
    const bool has_own_head = !ties_.is_head_tied() && base_.Has(ties_.head());
    if (has_own_head && IsTokenEmbedding(module + ".weight") && config_["model_type"].Text().ends_with("t5")) {
      base_.Fail(rows,
                 "is for a T5 with a head of its own, to which only some versions of transformers give these rows too",
                 "merge it with the libraries that trained it");
    }
    Tensor& weight = base_.RequireFloats(module + ".weight", rows);
    const std::vector<uint64_t> tokens = adapter_.TokensOf(module, weight.shape.empty() ? 0 : weight.shape[0]);
    if (weight.shape.size() != 2 || rows.shape != Shape{tokens.size(), weight.shape[1]}) base_.FailToFit(rows, weight);
    const uint64_t row_bytes = weight.shape[1] * weight.dtype->block_bytes;
    const SourcePtr given = CastTo(*weight.dtype, rows, runtime_).data;
    std::map<uint64_t, uint64_t> places;
    for (uint64_t place = 0; place < tokens.size(); ++place) places[tokens[place]] = place;
    std::vector<SourcePtr> parts;
    uint64_t done = 0;
    for (const auto& [token, place] : places) {
      parts.push_back(Slice(weight.data, {done, token * row_bytes - done}));
      parts.push_back(Slice(given, {place * row_bytes, row_bytes}));
      done = (token + 1) * row_bytes;
    }
    parts.push_back(Slice(weight.data, {done, weight.data->size() - done}));
    weight.data = Concat(std::move(parts));
  }

  // Whether the matrix `name` has one row for each token of the vocabulary. Matrices inside numbered layers are
  // excluded, because their row count could equal vocab_size only by coincidence.
  bool IsOverVocabulary(const std::string& name, uint64_t rows) const {
    return std::to_string(rows) == SettingOf(config_, "vocab_size").Text() && !MatchesGlob("*.[0-9]*.*", name);
  }

  // Gives a tied output head its own copy of the embedding matrix, if the adapter changes the head or the embedding.
  // During training, a change to one of those layers did not affect the other. Merging the change into a shared matrix
  // would wrongly affect both layers.
  void UntieHead() {
    if (!ties_.is_embedding_shared()) return;
    const std::string& head = ties_.head();
    bool changes_head = false;
    const Tensor* embedding = FindEmbedding();
    bool changes_embedding = false;
    bool changes_other_head = false;
    for (const auto& [name, tensor] : adapter_.saved) {
      changes_head |= ties_.IsHead(name) && (ties_.can_untie() || adapter_.IsTrainedWhole(name));
      if (!adapter_.IsTrainedWhole(name)) continue;
      changes_embedding |= IsTokenEmbedding(name);
      changes_other_head |=
          !IsTokenEmbedding(name) && tensor.shape.size() == 2 && IsOverVocabulary(name, tensor.shape[0]);
    }
    for (const auto& [module, update] : adapter_.updates) {
      changes_head |= ties_.IsHead(module + ".weight");
      const bool is_of_tokens = IsTokenEmbedding(module + ".weight");
      changes_embedding |= is_of_tokens || (update.is_embedding && IsOverVocabulary(module, update.a->shape[1]));
      changes_other_head |=
          !update.is_embedding && !update.b->shape.empty() && IsOverVocabulary(module, update.b->shape[0]);
    }
    // PEFT's ensure_weight_tying setting needs no special case. When that setting takes effect, PEFT saves tensors for
    // both the head and the embedding, and each layer is then merged like any other.
    const bool must_untie =
        changes_embedding || ((changes_head || (changes_other_head && embedding != nullptr)) && ties_.is_head_tied());
    if (!must_untie) return;

    if (!ties_.can_untie() || embedding == nullptr) {
      if (!ties_.is_tie_in_use() || (!config_.exists() && base_.Has(head))) return;
      throw Error(
          kUsage, model_.files.front().name,
          "the adapter changes one use of a matrix that this model shares between several layers, and cannot untie",
          config_.exists() ? "use the adapter without merging it" : "put the model's config.json beside it");
    }
    const std::string owner = embedding->name.starts_with("language_model.model.") ? "language_model." : "";
    if (!base_.Has(head)) base_.Add({owner + head, embedding->dtype, embedding->shape, embedding->data});
    EditConfig(model_, [](nlohmann::json& config) { config["tie_word_embeddings"] = false; });
  }

  // Whether the weight is stored as [in, out]. PEFT's fan_in_fan_out is unreliable: PEFT works it out for each layer,
  // but saves only the last layer's value. So the weight's shape decides, unless the matrix is square.
  bool IsStoredByInput(const std::string& module, const Update& update, const Shape& shape) const {
    if (update.is_embedding) return true;
    if (shape.size() != 2) return false;
    if (shape[0] != shape[1]) return shape[0] != update.b->shape.at(0);
    if (IsConv1D(config_, module)) return true;
    return !IsConv1D(config_, ".c_attn") && adapter_.config["fan_in_fan_out"].is_true();
  }

  void Merge(const std::string& module, const Update& update) {
    if (!base_.Has(module + ".weight") && FindTiedTensor(module + ".weight") != nullptr) {
      base_.Fail(*update.a, "is for a matrix that this model shares between several layers, and cannot untie",
                 "use the adapter without merging it");
    }
    Tensor& weight = base_.RequireFloats(module + ".weight", *update.a);
    const Tensor& a = *update.a;
    const Tensor& b = *update.b;
    if (b.shape.size() != a.shape.size() || b.shape[1] != a.shape[0] || b.element_count() != b.shape[0] * b.shape[1]) {
      base_.FailToFit(b, a);
    }
    const bool is_transposed = IsStoredByInput(module, update, weight.shape);
    Shape shape = a.shape;
    shape[0] = b.shape[0];
    if (is_transposed) std::ranges::reverse(shape);
    if (shape != weight.shape || (is_transposed && shape.size() != 2)) base_.FailToFit(a, weight);
    if (update.magnitude && update.magnitude->element_count() != b.shape[0]) base_.FailToFit(*update.magnitude, weight);
    const bool is_mica = adapter_.config["init_lora_weights"].Text() == "mica";
    // In these cases PEFT rounds the product B @ A to the weight's type before adding it, so do the same.
    const bool rounds_product = (update.is_embedding || is_mica) && !update.magnitude;
    const float scale = scaling_.ScaleOf(module, a.shape[0]);
    weight = Merged({weight, is_transposed ? Transposed(a, runtime_) : b, is_transposed ? Transposed(b, runtime_) : a,
                     scale, update.magnitude, is_transposed, rounds_product},
                    runtime_);
    if (!update.bias) return;
    Tensor& bias = base_.RequireFloats(module + ".bias", *update.bias);
    if (bias.shape != update.bias->shape || bias.shape.size() != 1) base_.FailToFit(*update.bias, bias);
    bias = Merged({bias, *update.bias, Constant(1), scale}, runtime_);
  }

  void NoteAxisOrder(const std::string& parameter, const Update& update) {
    const Shape& shape = base_.RequireFloats(parameter, *update.a).shape;
    if (shape.size() == 3 && shape[1] != shape[2]) are_other_stacks_by_input_ = shape[1] == update.a->shape[1];
  }

  // Merges an update from target_parameters. The parameter is a matrix, or a stack with one matrix for each expert.
  void MergeParameter(const std::string& name, const Update& update) {
    const Tensor& a = *update.a;
    const Tensor& b = *update.b;
    Tensor& weight = base_.RequireFloats(name, a);
    if (update.magnitude || update.bias || update.is_embedding) {
      adapter_.config["target_parameters"].Refuse("which goes only with a plain LoRA");
    }
    if (a.shape.size() != 2 || b.shape.size() != 2 || b.shape[1] != a.shape[0]) base_.FailToFit(b, a);
    if (weight.shape.size() != 3) {
      if (weight.shape != Shape{b.shape[0], a.shape[1]}) base_.FailToFit(a, weight);
      LowRankSum sum{weight, b, a, scaling_.ScaleOf(name, a.shape[0])};
      sum.rounds_product = true;
      weight = Merged(sum, runtime_);
      return;
    }
    const uint64_t rank = scaling_.RankOf(name);
    const uint64_t experts = a.shape[0] / rank;
    const bool fits_by_output = weight.shape == Shape{experts, b.shape[0], a.shape[1]};
    const bool fits_by_input = weight.shape == Shape{experts, a.shape[1], b.shape[0]};
    if (a.shape[0] % rank != 0 || weight.element_count() == 0 || (!fits_by_output && !fits_by_input)) {
      base_.FailToFit(a, weight);
    }
    experts_merged_ += experts;
    RequireAtMost(experts_merged_, kMaxTensors, "experts", a.data->name());
    const std::optional<bool> is_by_input =
        fits_by_output && fits_by_input ? IsSquareStackByInput(names_, adapter_.config, are_other_stacks_by_input_)
                                        : fits_by_input;
    if (!is_by_input) {
      base_.Fail(
          a,
          "is for experts with square matrices, and it is not known which axis its version of PEFT took for the input",
          "merge it with the version of PEFT that trained it");
    }
    weight = MergedExperts(weight, update, scaling_.ScaleOf(name, rank), *is_by_input, runtime_);
  }

  Model& model_;
  const Config config_;
  const LoadedNames names_;
  BaseModel base_;
  Scaling scaling_;
  const Ties ties_;
  const Adapter& adapter_;
  Runtime& runtime_;
  uint64_t experts_merged_ = 0;
  // True if the non-square expert weights are stacked as [experts, in, out], and false for [experts, out, in]. Unset if
  // the adapter changes no such weights.
  std::optional<bool> are_other_stacks_by_input_;
};

// Finds the settings file of an adapter from the verl trainer, or returns null. verl saves LoRA's rank and alpha in
// lora_train_meta.json, beside the per-process checkpoint files. Those are in the training step's folder, or in its
// actor/ subfolder.
SourcePtr FindVerlSettings(const std::string& source, const Model& adapter, Runtime& runtime) {
  if (adapter.configuration.Open("adapter_config.json") != nullptr) return nullptr;
  return FindInFolder(source, {"lora_train_meta.json", "actor/lora_train_meta.json"}, runtime);
}

// Makes the merged model use the tokenizer that was saved with the adapter, if there is one. That tokenizer may have
// new tokens or another chat template. All of the base model's tokenizer files are replaced, so that files of two
// tokenizers are never mixed.
void TakeTokenizer(const Model& adapter, Model& model) {
  const auto has = [&](const char* name) { return adapter.configuration.Open(name) != nullptr; };
  if (!has("tokenizer_config.json") ||
      !(has("tokenizer.json") || has("tokenizer.model") || has("vocab.json") || has("vocab.txt")))
    return;
  for (const char* name : kTokenizerFiles) model.configuration.changed[name] = adapter.configuration.Open(name);
  model.configuration.tokenizer_folder = adapter.configuration.folder;
}

}  // namespace

Pass Lora(std::string source) {
  return [source = std::move(source)](Model& model, Runtime& runtime) {
    if (const Quantisation quantisation = QuantisationOf(model); quantisation.has_codes) {
      throw Error(kUsage, model.files.front().name,
                  "an adapter cannot be merged into the quantised values of " + quantisation.scheme,
                  {"put ", Term::kDequantizeOption, " first"});
    }
    const Model tensors = OpenInput(source, model, runtime, {"adapter_model.safetensors", "adapter_model.bin"});
    const Adapter adapter = Adapter::Of(tensors, FindVerlSettings(source, tensors, runtime));
    if (!runtime.options.assume.right_base) RequireSameBaseName(model, adapter.config);
    model.inputs.push_back(ModelFile::Of(adapter.config.file()));
    UnwrapBase(model, adapter);
    Merging(model, adapter, runtime).Run();
    DescribeClassifier(adapter, Config::Of(tensors, "config.json"), model);
    TakeTokenizer(tensors, model);
  };
}

}  // namespace tensormount::derive
