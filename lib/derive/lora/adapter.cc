#include "derive/lora/adapter.h"

#include <cmath>

#include "base/text.h"
#include "derive/pattern.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

// PEFT gains a variant with most releases, each switched on by a new key. So only these may be set.
constexpr std::string_view kKnownAdapterSettings =
    "peft_type init_lora_weights lora_alpha alpha_pattern use_rslora use_dora lora_bias fan_in_fan_out modules_to_save "
    "trainable_token_indices ensure_weight_tying task_type auto_mapping base_model_name_or_path "
    // The tensors show what these chose.
    "r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern bias "
    // These matter only in training, or only with a variant that is refused.
    "peft_version revision inference_mode lora_dropout megatron_core qalora_group_size runtime_config merge_weights "
    "lora_dtype lorap_lr_ratio lorap_emb_lr";

void RequirePlainLora(const Config& config) {
  if (config["peft_type"].Text() != "LORA") config["peft_type"].Refuse();
  const std::string start = config["init_lora_weights"].Text("true");
  if (start != "true" && start != "false" && start != "gaussian") {
    config["init_lora_weights"].Refuse("which may have changed the base when training began");
  }
  config.RequireKnownMembers(kKnownAdapterSettings);
}

[[noreturn]] void RefuseAdapter(const Tensor& tensor, std::string_view cause) {
  throw Error(kUnsupported, tensor.data->name(), "tensor " + Quoted(tensor.name) + " " + std::string(cause),
              "save the adapter with PEFT's save_pretrained, or merge it with the library that wrote it");
}

void Sort(const Tensor& tensor, Adapter& adapter) {
  constexpr std::string_view kPrefix = "base_model.model.";
  constexpr std::pair<std::string_view, std::optional<Tensor> Update::*> kParts[] = {
      {".lora_A.weight", &Update::a},
      {".lora_B.weight", &Update::b},
      {".lora_embedding_A", &Update::a},
      {".lora_embedding_B", &Update::b},
      {".lora_B.bias", &Update::bias},
      {".lora_magnitude_vector", &Update::magnitude},
      {".lora_magnitude_vector.weight", &Update::magnitude}};
  std::string name = tensor.name.substr(tensor.name.starts_with(kPrefix) ? kPrefix.size() : 0);
  const auto remove = [&](std::string_view part) {
    const size_t at = name.rfind(part);
    if (at != std::string::npos) name.erase(at, part.size());
    return at != std::string::npos;
  };
  if (tensor.name.find("lora_") != std::string::npos && tensor.dtype->kind != dtypes::kFloat)
    RefuseAdapter(tensor, "is no float");
  if (const std::string why = WhyUndecodable(tensor); !why.empty()) RefuseAdapter(tensor, "cannot be read: " + why);

  for (const auto& [suffix, part] : kParts) {
    if (!name.ends_with(suffix)) continue;
    remove(suffix);
    Update& update = adapter.updates[name];
    if (std::exchange(update.*part, tensor)) RefuseAdapter(tensor, "is there twice");
    update.is_embedding |= suffix.starts_with(".lora_embedding");
    return;
  }
  if (name.find("lora_") != std::string::npos) RefuseAdapter(tensor, "is no part of a LoRA that is known");
  // Beside a module that was trained whole, PEFT may save what it was, and its copy a second time.
  if (remove(".original_module") || remove(".modules_to_save")) return;
  remove(".token_adapter");
  remove(".base_layer");
  const bool is_rows = remove(".trainable_tokens_delta");
  if (!(is_rows ? adapter.token_rows : adapter.saved).emplace(name, tensor).second)
    RefuseAdapter(tensor, "is there twice");
}

void RequireComplete(const Update& update, const Config& config) {
  const Tensor& any = update.a ? *update.a : update.b ? *update.b : update.bias ? *update.bias : *update.magnitude;
  if (!update.a || !update.b) RefuseAdapter(any, "lacks its module's other matrix");
  if (update.a->shape.size() < 2 || update.a->element_count() == 0) RefuseAdapter(any, "is no matrix");
  if (config["use_dora"].is_true() != update.magnitude.has_value()) RefuseAdapter(any, "does not agree with use_dora");
  if (config["lora_bias"].is_true() && !update.bias) RefuseAdapter(any, "does not agree with lora_bias");
}

void SetScales(Adapter& adapter) {
  const Config& config = adapter.config;
  PatternList patterns;
  std::vector<double> alphas;
  for (const auto& [key, alpha] : config["alpha_pattern"].Members()) {
    patterns.AddForLastSteps(key, alpha);
    alphas.push_back(alpha.Real());
  }
  for (auto& [module, update] : adapter.updates) {
    RequireComplete(update, config);
    const std::optional<size_t> own = patterns.FirstMatch(module);
    const double alpha = own ? alphas[*own] : config["lora_alpha"].Real();
    const auto rank = static_cast<double>(update.a->shape[0]);
    update.scale = static_cast<float>(alpha / (config["use_rslora"].is_true() ? std::sqrt(rank) : rank));
  }
}

}  // namespace

Adapter Adapter::Of(const Model& model) {
  const std::string& file = model.files.front().name;
  Adapter adapter{Config::Of(model, "adapter_config.json")};
  if (!adapter.config.exists()) {
    throw Error(kAbsent, file, "there is no adapter_config.json beside it, so it is no PEFT adapter",
                "name the adapter's folder");
  }
  RequirePlainLora(adapter.config);
  for (const Tensor& tensor : model.tensors) Sort(tensor, adapter);
  if (adapter.updates.empty()) throw Error(kUnsupported, file, "it has no LoRA matrices", "save the adapter again");
  SetScales(adapter);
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
    list = (own != lists.end() ? own : lists.begin())->second;  // A tied head has its embedding's.
  }
  std::vector<uint64_t> tokens;
  for (const Config& token : list.Items()) tokens.push_back(token.Integer(0, static_cast<int64_t>(vocabulary) - 1));
  return tokens;
}

}  // namespace tensormount::derive
