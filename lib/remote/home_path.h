#pragma once

// Expands ~/ in paths from AWS and Hugging Face settings.

#include <string>

#include "base/environment.h"

namespace tensormount::remote {

// Replaces the ~ of a leading "~/" with $HOME. Any other path is returned unchanged.
inline std::string ExpandHome(const std::string& path) {
  return path.starts_with("~/") ? FromEnvironment({"HOME"}) + path.substr(1) : path;
}

}  // namespace tensormount::remote
