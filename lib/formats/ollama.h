#pragma once

// Parses Ollama's manifests. They are Docker image manifests whose layers are the files of a model.

#include "source/source.h"

namespace tensormount::ollama {

inline constexpr std::string_view kScheme = "ollama://";
inline constexpr const char* kManifestName = "manifest.json";

struct Layer {
  std::string type;  // "model", "template", ...
  std::string hash;  // Its SHA-256, which names its blob.
  std::string file;  // A descriptive file name, unique among the layers.
};

std::vector<Layer> ReadLayers(const Source& manifest);

// An entry in a list of manifests: the model as it is built for one of Ollama's runners.
struct Variant {
  std::string runner;
  std::string hash;  // The hash of the blob that holds the variant's manifest. Empty if the manifest is inline.
  std::string text;  // The inline manifest, if `hash` is empty.
};

// Returns nullopt for a plain manifest. GGUF variants come first.
std::optional<std::vector<Variant>> ReadVariants(const Source& manifest);

}  // namespace tensormount::ollama
