#pragma once

#include "derive/config.h"

namespace tensormount::derive {

// Nothing records which weights an adapter was trained on, but it does name them. Throws kAmbiguous if the model's own
// name shows that it is another. `adapter_config` is the adapter's adapter_config.json.
void RequireSameBaseName(const Model& model, const Config& adapter_config);

}  // namespace tensormount::derive
