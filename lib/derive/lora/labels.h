#pragma once

#include "derive/lora/adapter.h"

namespace tensormount::derive {

// If the adapter has a head for classifying, makes the merged model's config.json describe that head: its labels and
// its class. `saved_config` is a config.json beside the adapter, which may be absent.
void DescribeClassifier(const Adapter& adapter, const Config& saved_config, Model& model);

}  // namespace tensormount::derive
