#pragma once

// Heuristics that tell a tensor's role from its name. A name's components are separated by dots.

#include <string_view>

namespace tensormount {

// Returns "a.b" for "a.b.weight". Empty for a name with no dot.
std::string_view ModuleOf(std::string_view tensor);
// Returns "weight" for "a.b.weight".
std::string_view LastComponentOf(std::string_view name);

bool IsTokenEmbedding(std::string_view tensor);

// Whether the name may be that of a quantisation scale. Returns false for real weights that are known to have such
// names, such as the "scale" parameter of a normalisation layer.
bool IsNamedLikeScale(std::string_view tensor);
// Whether the name is that of an activation scale or zero point. Such tensors have no effect on any weight's value.
bool IsActivationScale(std::string_view last_component);

// Whether a metadata key names the scheme, scale, zero point or axis of a quantised PyTorch or TFLite tensor.
bool IsQuantiserSetting(std::string_view key);

}  // namespace tensormount
