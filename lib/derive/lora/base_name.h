#pragma once

// Checks that an adapter is being merged into the model that it was trained on.

#include "derive/config.h"

namespace tensormount::derive {

// An adapter records only the name of its base model, not a hash. Throws kAmbiguous if the name of `model` shows that
// it is a different model. `adapter_config` is the adapter's adapter_config.json.
void RequireSameBaseName(const Model& model, const Config& adapter_config);

}  // namespace tensormount::derive
