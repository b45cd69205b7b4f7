#pragma once

// Parses Ollama's manifests. They are Docker image manifests whose layers are the files of a model.

#include "source/source.h"

namespace tensormount::ollama {

inline constexpr std::string_view kScheme = "ollama://";
inline constexpr const char* kManifestName = "manifest.json";

struct Layer {
  std::string type;  // "model", "template", ...
  std::string hash;  // The layer's SHA-256, which Ollama uses to name the blob file that holds it.
  std::string file;  // A descriptive file name, unique among the layers.
};

std::vector<Layer> ReadLayers(const Source& manifest);

// One build of a model, for one of Ollama's runners (inference engines). A manifest may list several such builds
// instead of listing layers.
struct Variant {
  std::string runner;
  std::string hash;  // The hash of the blob that holds the variant's manifest. Empty if the manifest is inline.
  std::string text;  // The inline manifest, if `hash` is empty.
};

// Returns the builds of the model that `manifest` lists. Builds for inference engines that load GGUF come first.
// Returns nullopt for an ordinary manifest, which lists the files of a single build.
std::optional<std::vector<Variant>> ReadVariants(const Source& manifest);

}  // namespace tensormount::ollama
