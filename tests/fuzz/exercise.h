#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::fuzz {

// Reads both ends of `source`. An Error is a fair answer, and anything else that is thrown is a finding.
void Exercise(const Source& source);

// Walks the tree of `model` as a user might, and aborts if the model contradicts itself.
void Exercise(Model model, Runtime& runtime);

}  // namespace tensormount::fuzz
