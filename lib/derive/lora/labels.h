#pragma once

// Updates config.json for an adapter that adds a classification head.

#include "derive/lora/adapter.h"

namespace tensormount::derive {

// If the adapter has a classification head, sets its labels and model class in the merged model's config.json.
// `saved_config` is the config.json next to the adapter, which need not exist.
void DescribeClassifier(const Adapter& adapter, const Config& saved_config, Model& model);

}  // namespace tensormount::derive
