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

// An entry in a list of manifests: the model as it is built for one of Ollama's runners.
struct Variant {
  std::string runner;
  std::string hash;  // Of its manifest, which is a blob. Empty if the list holds the manifest itself.
  std::string text;  // Then that manifest.
};

// None if this is a plain manifest. The variants in GGUF come first.
std::optional<std::vector<Variant>> ReadVariants(const Source& manifest);

}  // namespace tensormount::ollama
