#pragma once

#include "source/source.h"

namespace tensormount {

// The bytes of `input`, as a file with another name and other attributes.
SourcePtr Relabelled(const SourcePtr& input, std::string name, const Attributes& attributes);

}  // namespace tensormount
