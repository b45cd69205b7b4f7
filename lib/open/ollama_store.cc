#include "open/ollama_store.h"

#include <strings.h>

#include "base/environment.h"
#include "base/text.h"
#include "formats/ollama.h"
#include "source/compose.h"
#include "source/local.h"

namespace tensormount::ollama {
namespace {

class NamedLayers final : public Folder {
 public:
  NamedLayers(FolderPtr store, const std::string& name, const std::string& manifest)
      : store_(std::move(store)), name_(std::string(kScheme) + name), paths_{{kManifestName, manifest}} {
    for (const Layer& layer : ReadLayers(*store_->Open(manifest))) {
      const std::string older = "blobs/sha256:" + layer.hash;
      paths_[layer.file] = store_->Find(older) ? older : "blobs/sha256-" + layer.hash;
      digests_[layer.file] = ParseDigest(layer.hash);
    }
  }

  // A blob goes by its own path, whose hash it is checked against.
  std::string Describe(const std::string& name) const override {
    return paths_.contains(name) && name != kManifestName ? store_->Describe(paths_.at(name)) : JoinPath(name_, name);
  }

  std::vector<FolderEntry> List(const std::string& name) const override {
    std::vector<FolderEntry> entries;
    for (const auto& [file, path] : paths_) {
      if (name.empty() || name == ".") entries.emplace_back(FindEntry(file).value_or(FolderEntry())).name = file;
    }
    return entries;
  }

 private:
  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    if (name == ".") return FolderEntry{.is_folder = true};
    std::optional<FolderEntry> entry = paths_.contains(name) ? store_->Find(paths_.at(name)) : std::nullopt;
    if (entry && digests_.contains(name)) entry->sha256 = digests_.at(name);
    return entry;
  }

  SourcePtr OpenFile(const std::string& name) const override {
    if (!paths_.contains(name)) throw SystemError(Describe(name), "open it", ENOENT);
    if (!FindEntry(name)) throw Error(kAbsent, Describe(name), "this layer is missing", "run `ollama pull` again");
    const SourcePtr file = store_->Open(paths_.at(name));
    return name == kManifestName ? AsFile(file, Describe(name), file->attributes()) : file;
  }

  FolderPtr store_;
  std::string name_;
  std::map<std::string, std::string> paths_;
  std::map<std::string, std::optional<Digest>> digests_;
};

std::string Shortened(std::string name) {
  for (const std::string_view usual : {"registry.ollama.ai/", "library/"}) {
    if (!name.starts_with(usual)) break;
    name.erase(0, usual.size());
  }
  return name;
}

}  // namespace

// The user's own, or else the service's.
std::vector<FolderPtr> FindStores(Runtime& runtime) {
  if (const std::string named = FromEnvironment({"OLLAMA_MODELS"}); !named.empty())
    return {LocalFolder(named, runtime)};
  return {LocalFolder(FromEnvironment({"HOME"}) + "/.ollama/models", runtime),
          LocalFolder("/usr/share/ollama/.ollama/models", runtime)};
}

bool IsStore(const Folder& folder) {
  const auto has = [&](const char* name) { return folder.Find(name).value_or(FolderEntry()).is_folder; };
  return !folder.is_remote() && has("manifests") && has("blobs");
}

std::map<std::string, std::string> ListModels(const Folder& store) {
  std::map<std::string, std::string> models;
  for (const FolderEntry& entry : store.Subfolder("manifests")->Walk()) {
    const Path path = entry.name;
    if (entry.is_folder || std::ranges::count(entry.name, '/') != 3 || path.filename().native().starts_with('.'))
      continue;
    models[Shortened(path.parent_path().native() + ":" + path.filename().native())] = "manifests/" + entry.name;
  }
  return models;
}

FolderPtr ModelFolder(const FolderPtr& store, const std::string& name, const std::string& manifest) {
  return std::make_shared<NamedLayers>(store, name, manifest);
}

FolderPtr Locate(const std::string& name, Runtime& runtime) {
  const bool has_tag = Path(name).filename().native().find(':') != std::string::npos;
  const std::string wanted =
      Shortened((name.starts_with("library/") ? "registry.ollama.ai/" : "") + name) + (has_tag ? "" : ":latest");
  std::vector<std::string> others;
  for (const FolderPtr& store : FindStores(runtime)) {
    if (!IsStore(*store)) continue;
    const std::map<std::string, std::string> models = ListModels(*store);
    if (name.empty() && !models.empty()) return store;
    for (const auto& [own_name, manifest] : models) {
      if (strcasecmp(own_name.c_str(), wanted.c_str()) == 0) return ModelFolder(store, own_name, manifest);
      others.push_back(own_name);
    }
  }
  throw Error(kAbsent, std::string(kScheme) + name,
              others.empty() ? "Ollama has no models here" : "Ollama has no such model, but " + Listed(others),
              "run `ollama pull`, or name its store in OLLAMA_MODELS");
}

}  // namespace tensormount::ollama
