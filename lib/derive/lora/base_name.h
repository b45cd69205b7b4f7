#pragma once

// Checks that an adapter is being merged into the model that it was trained on.

#include "derive/config.h"

namespace tensormount::derive {

// Throws kAmbiguous if the name of `model` shows that the adapter was trained on a different model. Only names can be
// compared, because an adapter records no hash of its base model. `adapter_config` is the adapter_config.json.
void RequireSameBaseName(const Model& model, const Config& adapter_config);

}  // namespace tensormount::derive
