#pragma once

#include <string_view>

// What the usual names of tensors say about them.
namespace tensormount {

// "a.b" of "a.b.weight". Empty for a name with no dot.
std::string_view ModuleOf(std::string_view tensor);
// "weight" of "a.b.weight".
std::string_view LastStepOf(std::string_view name);

bool IsTokenEmbedding(std::string_view tensor);

// Whether it may be a quantisation's scale. Weights with such names, as norms have, are known and do not count.
bool IsNamedLikeScale(std::string_view tensor);
// Such a scale is for quantising what flows through the model, and has no part in a weight's value.
bool IsActivationScale(std::string_view last_step);

// Of a metadata key: whether it is a scale, zero point or axis that PyTorch or TFLite keeps with a quantised tensor.
bool IsQuantiserSetting(std::string_view key);

}  // namespace tensormount
