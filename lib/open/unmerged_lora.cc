#include "open/unmerged_lora.h"

#include "base/wording.h"

namespace tensormount {
namespace {

// Whether the model has both base weights and unmerged LoRA matrices, under PEFT's tensor names. Two similar cases
// return false:
// - A file with only an adapter. It has few or no base layers, and its matrices are named "lora_A.weight" instead of
//   "lora_A.ADAPTER.weight".
// - A released model with built-in adapters, such as Phi-4-multimodal. Its names lack the "base_model.model." prefix.
bool IsWholePeftModel(const Model& model) {
  size_t base_layers = 0;
  size_t updates = 0;
  for (const Tensor& tensor : model.tensors) {
    const auto has = [&](const char* steps) { return tensor.name.find(steps) != std::string::npos; };
    if (!has("base_model.model.")) continue;
    if (has(".base_layer.") && !tensor.name.ends_with("bias")) ++base_layers;
    if (has(".lora_A.") && !tensor.name.ends_with(".lora_A.weight")) ++updates;
  }
  return updates > 0 && base_layers >= updates;
}

}  // namespace

void NoteUnmergedLora(Model& model, const Runtime& runtime) {
  if (!IsWholePeftModel(model)) return;
  const std::string reason = "it is a whole PEFT model, whose LoRA adapter is not merged; name the adapter with " +
                             std::string(runtime.options.wording(Term::kLoraOption)) +
                             " (in a verl run, its lora_adapter folder, or else the folder of the rank files)";
  if (model.configuration.Open("config.json") == nullptr) {
    runtime.Warn(model.files.front().name + ": " + reason);
    return;
  }
  model.skipped.push_back({"the merged weights", reason, Skipped::Kind::kWeight, Skipped::Scope::kTensor});
}

}  // namespace tensormount
