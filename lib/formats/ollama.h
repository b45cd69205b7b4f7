#pragma once

#include "source/source.h"

// Ollama's manifest: a Docker image's, whose layers are the files of a model.
namespace tensormount::ollama {

inline constexpr std::string_view kScheme = "ollama://";
inline constexpr const char* kManifestName = "manifest.json";

struct Layer {
  std::string type;  // "model", "template", ...
  std::string hash;  // Its SHA-256, which names its blob.
  std::string file;  // A name that says what it is, and that no other layer has.
};

std::vector<Layer> ReadLayers(const Source& manifest);

}  // namespace tensormount::ollama
