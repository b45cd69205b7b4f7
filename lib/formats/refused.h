#pragma once

#include <string_view>

#include "formats/format.h"

namespace tensormount {

inline constexpr const char* kTensorFlowData = "*.data-[0-9]*-of-[0-9]*[0-9]";

// A kind of file that people mistake for a model we can read.
struct Refusal {
  bool (*recognise)(const Probe&);
  std::string_view cause;
  std::string_view remedy;
  bool stands_for_model = true;  // If so, it is worth reporting when a folder has nothing better.
  ErrorKind kind = kUnsupported;
};

// Null unless the file is one of them.
const Refusal* FindRefusal(const Probe& probe);

}  // namespace tensormount
