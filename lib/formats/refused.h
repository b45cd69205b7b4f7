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
  // Applies to a folder that has a file of this kind and no readable model. If true, opening that folder fails with
  // `cause` and `remedy`.
  bool stands_for_model = true;
  ErrorKind kind = kUnsupported;
};

// Returns null unless the file is of a refused kind.
const Refusal* FindRefusal(const Probe& probe);

}  // namespace tensormount
