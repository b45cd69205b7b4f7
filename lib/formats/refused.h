#pragma once

// Recognises files that are often mistaken for supported models, in order to explain why they cannot be read.

#include <string_view>

#include "formats/format.h"

namespace tensormount {

inline constexpr const char* kTensorFlowData = "*.data-[0-9]*-of-[0-9]*[0-9]";

// A kind of file that people mistake for a model we can read.
struct Refusal {
  bool (*recognise)(const Probe&);
  std::string_view cause;
  std::string_view remedy;
  bool stands_for_model = true;  // If true, this refusal is reported when a folder contains no readable model.
  ErrorKind kind = kUnsupported;
};

// Returns null unless the file is of a refused kind.
const Refusal* FindRefusal(const Probe& probe);

}  // namespace tensormount
