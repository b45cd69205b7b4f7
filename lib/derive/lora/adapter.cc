#include "derive/lora/adapter.h"

#include <cmath>

#include "base/text.h"
#include "derive/lora/loaded_names.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

// The accepted keys of adapter_config.json. Most PEFT releases add a LoRA variant that a new key switches on, and an
// unknown variant might be merged wrongly. So any other key is refused.
constexpr std::string_view kKnownAdapterSettings =
    "peft_type init_lora_weights lora_alpha alpha_pattern use_rslora use_dora lora_bias fan_in_fan_out modules_to_save "
    "target_parameters trainable_token_indices ensure_weight_tying task_type auto_mapping base_model_name_or_path "
    // These settings need not be read, because their effect is visible in the adapter's tensors.
    "r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern bias "
    // These settings matter only during training, or only for a LoRA variant that is refused anyway.
    "peft_version revision inference_mode lora_dropout megatron_core qalora_group_size runtime_config merge_weights "
    "lora_dtype lorap_lr_ratio lorap_emb_lr eva_config";

void RequirePlainLora(const Config& config) {
  if (!IsListedIn("true false gaussian eva mica nora orthogonal", config["init_lora_weights"].Text("true"))) {
    config["init_lora_weights"].Refuse("which may have changed the base when training began");
  }
  config.RequireKnownMembers(kKnownAdapterSettings);
  if (config["lora_alpha"].is_number() && config["lora_alpha"].Real() == 0 && !config["alpha_pattern"].is_true()) {
    throw Error(kUnsupported, config.file()->name(),
                "lora_alpha is 0, as verl's model_merger may leave it, so a merge would change nothing",
                "set it to the value that was used in training");
  }
}

[[noreturn]] void RefuseAdapter(const Tensor& tensor, std::string_view cause) {
  throw Error(kUnsupported, tensor.data->name(), "tensor " + Quoted(tensor.name) + " " + std::string(cause),
              "save the adapter with PEFT's save_pretrained, or merge it with the library that wrote it");
}

// Recognises adapters that are not in PEFT's format by their tensor names, and refuses them.
void RefuseOtherConventions(const Model& model, bool has_config) {
  struct Convention {
    const char* glob;
    const char* name;
    const char* remedy;
    bool only_without_config = false;
  };
  static constexpr char kLyCoris[] = "an image model's LyCORIS adapter";
  static constexpr char kForImages[] = "merge it with the tool that trained it, or with diffusers' fuse_lora";
  static constexpr char kDiffusers[] = "an image model's LoRA as diffusers or ComfyUI names it";
  constexpr Convention kConventions[] = {{"*.lora_down.weight", "an image model's LoRA in kohya's format", kForImages},
                                         {"*.hada_w1_a", kLyCoris, kForImages},
                                         {"*.lokr_w1*", kLyCoris, kForImages},
                                         {"*lora*.down.weight", kDiffusers, kForImages},
                                         {"unet.*.lora_A.*", kDiffusers, kForImages, true},
                                         {"transformer.*.lora_A.*", kDiffusers, kForImages, true},
                                         {"text_encoder*.lora_A.*", kDiffusers, kForImages, true},
                                         {"diffusion_model.*.lora_A.*", kDiffusers, kForImages, true},
                                         {"*.weight.lora_a", "a LoRA for llama.cpp", "merge it with llama-export-lora"},
                                         {"*.lora_a", "a LoRA for MLX", "merge it with mlx_lm.fuse"}};
  for (const Convention& convention : kConventions) {
    if (convention.only_without_config && has_config) continue;
    if (std::ranges::none_of(model.tensors,
                             [&](const Tensor& one) { return MatchesGlob(convention.glob, one.name); })) {
      continue;
    }
    throw Error(kUnsupported, model.files.front().name,
                std::string("it is ") + convention.name + ", and only PEFT's adapters can be merged",
                convention.remedy);
  }
}

// Removes the last occurrence of `components` from `name`, and returns whether there was one. Only whole dot-separated
// components match: ".default" is found in "a.default.b", but not in "a.defaults".
bool RemoveComponents(std::string& name, std::string_view components) {
  const size_t at = (name + '.').rfind(std::string(components) + '.');
  if (at != std::string::npos) name.erase(at, components.size());
  return at != std::string::npos;
}

// Adds `tensor` to `adapter` according to its role. PEFT may save two extra copies of a fully trained module's weights.
// The copy from before training is ignored. The duplicate of the trained weights goes to `trained_copies`.
void AddToAdapter(const Tensor& tensor, Adapter& adapter, std::map<std::string, Tensor>& trained_copies) {
  if (tensor.name.find("lora_") != std::string::npos && tensor.dtype->kind != dtypes::kFloat)
    RefuseAdapter(tensor, "is no float");
  if (const std::string why = WhyUndecodable(tensor); !why.empty()) RefuseAdapter(tensor, "cannot be read: " + why);
  const PeftName name = PeftName::Parse(tensor.name);
  const auto add_to = [&](std::map<std::string, Tensor>& tensors) {
    if (!tensors.emplace(name.target, tensor).second) RefuseAdapter(tensor, "is there twice");
  };
  switch (name.role) {
    case PeftName::Role::kPlain:
      return add_to(adapter.saved);
    case PeftName::Role::kTokenRows:
      return add_to(adapter.token_rows);
    case PeftName::Role::kTrainedCopy:
      return add_to(trained_copies);
    case PeftName::Role::kOriginal:
      return;
    case PeftName::Role::kUnknownPartOfUpdate:
      RefuseAdapter(tensor, "is not a recognised part of a LoRA adapter");
    case PeftName::Role::kPartOfUpdate:
      Update& update = adapter.updates[name.target];
      std::optional<Tensor>& part = update.*name.part;
      if (part) RefuseAdapter(tensor, "is there twice");
      part = tensor;
      update.is_embedding |= tensor.name.find(".lora_embedding_") != std::string::npos;
  }
}

void RequireComplete(const Update& update, const Config& config) {
  const Tensor& any = update.a ? *update.a : update.b ? *update.b : update.bias ? *update.bias : *update.magnitude;
  if (!update.a || !update.b) RefuseAdapter(any, "lacks its module's other matrix");
  if (update.a->shape.size() < 2 || update.a->element_count() == 0) RefuseAdapter(any, "is no matrix");
  if (config["use_dora"].is_true() != update.magnitude.has_value()) RefuseAdapter(any, "does not agree with use_dora");
  if (config["lora_bias"].is_true() && !update.bias) RefuseAdapter(any, "does not agree with lora_bias");
}

}  // namespace

PeftName PeftName::Parse(std::string_view name) {
  constexpr std::string_view kPrefix = "base_model.model.";
  constexpr std::pair<std::string_view, std::optional<Tensor> Update::*> kParts[] = {
      {".lora_A.weight", &Update::a},
      {".lora_B.weight", &Update::b},
      {".lora_embedding_A", &Update::a},
      {".lora_embedding_B", &Update::b},
      {".lora_B.bias", &Update::bias},
      {".lora_magnitude_vector", &Update::magnitude},
      {".lora_magnitude_vector.weight", &Update::magnitude}};
  std::string target = WithoutWrappers(name);
  if (target.starts_with(kPrefix)) target = WithoutWrappers(target.substr(kPrefix.size()));

  // In a raw state dict, tensor names include the adapter's name, "default". PEFT's save_pretrained removes it.
  if (target.find("lora_") != std::string::npos) {
    RemoveComponents(target, ".default");
    for (const auto& [suffix, part] : kParts) {
      if (target.ends_with(suffix)) return {Role::kPartOfUpdate, target.substr(0, target.size() - suffix.size()), part};
    }
    return {Role::kUnknownPartOfUpdate, target};
  }
  Role role = Role::kPlain;
  if (RemoveComponents(target, ".original_module")) role = Role::kOriginal;
  if (RemoveComponents(target, ".modules_to_save.default") || RemoveComponents(target, ".modules_to_save")) {
    role = Role::kTrainedCopy;
  }
  if (RemoveComponents(target, ".trainable_tokens_delta.default") ||
      RemoveComponents(target, ".trainable_tokens_delta")) {
    role = Role::kTokenRows;
  }
  RemoveComponents(target, ".token_adapter");
  // PEFT wraps a module once for each parameter in target_parameters. Each wrapper adds ".base_layer" to the name.
  constexpr int kMaxWrappers = 4;
  for (int wrapper = 0; wrapper < kMaxWrappers; ++wrapper) RemoveComponents(target, ".base_layer");
  return {role, target};
}

Scaling::Overrides::Overrides(const Config& by_pattern) {
  for (const auto& [key, value] : by_pattern.Members()) {
    patterns.AddForLastComponents(key, value);
    values.push_back(value);
  }
}

Config Scaling::Overrides::For(const std::string& name, const Config& otherwise) {
  const std::optional<size_t> own = patterns.FirstMatch(name);
  return own ? values[*own] : otherwise;
}

Scaling::Scaling(const Config& config) : config_(config), alphas_(config["alpha_pattern"]) {}

uint64_t Scaling::RankOf(const std::string& name) {
  if (!ranks_) ranks_.emplace(config_["rank_pattern"]);
  return ranks_->For(name, config_["r"]).Integer(1, INT32_MAX);
}

float Scaling::ScaleOf(const std::string& name, uint64_t rank) {
  const double alpha = alphas_.For(name, config_["lora_alpha"]).Real();
  const auto divisor = static_cast<double>(rank);
  return static_cast<float>(alpha / (config_["use_rslora"].is_true() ? std::sqrt(divisor) : divisor));
}

Adapter Adapter::Of(const Model& model, const SourcePtr& verl_settings) {
  const std::string& file = model.files.front().name;
  Adapter adapter{Config::Of(model, "adapter_config.json")};
  RefuseOtherConventions(model, adapter.config.exists());
  if (adapter.config.exists()) {
    if (adapter.config["peft_type"].Text() != "LORA") adapter.config["peft_type"].Refuse();
  } else if (verl_settings) {
    adapter.config = Config::In(verl_settings);
  } else {
    throw Error(kAbsent, file, "there is no adapter_config.json beside it, so it is not a PEFT adapter",
                "name the adapter's folder");
  }
  RequirePlainLora(adapter.config);
  std::map<std::string, Tensor> trained_copies;
  for (const Tensor& tensor : model.tensors) AddToAdapter(tensor, adapter, trained_copies);
  adapter.saved.merge(trained_copies);
  if (adapter.updates.empty()) throw Error(kUnsupported, file, "it has no LoRA matrices", "save the adapter again");
  for (const auto& [module, update] : adapter.updates) RequireComplete(update, adapter.config);
  return adapter;
}

bool Adapter::IsTrainedWhole(const std::string& name) const {
  return std::ranges::any_of(config["modules_to_save"].Items(),
                             [&](const Config& module) { return name.find(module.Text() + ".") != std::string::npos; });
}

std::vector<uint64_t> Adapter::TokensOf(const std::string& module, uint64_t vocabulary) const {
  Config list = config["trainable_token_indices"];
  if (list.is_object()) {
    const auto lists = list.Members();
    const auto own = std::ranges::find_if(lists, [&](const auto& one) { return module.ends_with(one.first); });
    if (own == lists.end() && lists.size() != 1) list.Refuse("which does not name " + Quoted(module));
    // If `module` has no token list, assume that it is an output head that is tied to the embedding. The head then uses
    // the embedding's list, which is the only one.
    list = (own != lists.end() ? own : lists.begin())->second;
  }
  std::vector<uint64_t> tokens;
  for (const Config& token : list.Items()) tokens.push_back(token.Integer(0, static_cast<int64_t>(vocabulary) - 1));
  return tokens;
}

}  // namespace tensormount::derive
