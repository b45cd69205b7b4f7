#include "derive/lora/wrapped_base.h"

#include "base/text.h"

namespace tensormount::derive {

void UnwrapBase(Model& model, const Adapter& adapter) {
  const auto is_wrapped_weight = [](const Tensor& tensor) {
    return tensor.name.find(".base_layer.") != std::string::npos;
  };
  if (std::ranges::none_of(model.tensors, is_wrapped_weight)) return;
  std::vector<Tensor> base;
  for (Tensor& tensor : model.tensors) {
    const PeftName name = PeftName::Parse(tensor.name);
    if (name.role == PeftName::Role::kPlain || name.role == PeftName::Role::kOriginal) {
      tensor.name = name.target;
      base.push_back(std::move(tensor));
      continue;
    }
    const bool is_replaced = adapter.updates.contains(name.target) || adapter.saved.contains(name.target) ||
                             adapter.token_rows.contains(name.target);
    if (is_replaced) continue;
    throw Error(kUsage, model.files.front().name,
                "it is a whole PEFT model, and the adapter has nothing in place of its " + Quoted(tensor.name),
                "name the adapter that was saved with it");
  }
  model.tensors = std::move(base);
}

}  // namespace tensormount::derive
