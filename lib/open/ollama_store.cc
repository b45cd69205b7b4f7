#include "open/ollama_store.h"

#include <strings.h>

#include "base/environment.h"
#include "base/text.h"
#include "formats/ollama.h"
#include "source/compose.h"
#include "source/local.h"

namespace tensormount::ollama {
namespace {

// Newer versions of Ollama prefer manifests-v2, and older ones write only manifests.
constexpr std::array kManifestFolders = {"manifests-v2", "manifests"};

std::string BlobPath(const Folder& store, const std::string& hash) {
  const std::string older = "blobs/sha256:" + hash;
  return store.Find(older) ? older : "blobs/sha256-" + hash;
}

// Where a model's manifest is read from.
struct StoredManifest {
  std::string path;
  // The manifest's text. If the file at `path` is a list of manifests, this is only the chosen manifest.
  SourcePtr content;
};

// Returns the manifest to use. The file at `path` may be a list, with one manifest for each of Ollama's inference
// backends ("runners"). Ollama downloads layers only for the backends that it will use, so prefer a manifest whose
// layers are all present.
StoredManifest ChooseManifest(const Folder& store, const std::string& path) {
  const SourcePtr file = store.Open(path);
  const std::optional<std::vector<Variant>> variants = ReadVariants(*file);
  if (!variants) return {path, file};
  std::vector<StoredManifest> present;
  for (const Variant& variant : *variants) {
    if (variant.hash.empty()) {
      present.push_back({path, Literal(variant.text, file->name())});
    } else if (const std::string blob = BlobPath(store, variant.hash); store.Find(blob)) {
      present.push_back({blob, store.Open(blob)});
    }
  }
  if (present.empty())
    throw Error(kAbsent, file->name(), "none of the manifests that it lists is here", "run `ollama pull` again");
  const auto is_here = [&](const Layer& layer) { return store.Find(BlobPath(store, layer.hash)).has_value(); };
  const auto whole = std::ranges::find_if(
      present, [&](const StoredManifest& one) { return std::ranges::all_of(ReadLayers(*one.content), is_here); });
  return whole == present.end() ? present.front() : *whole;
}

class NamedLayers final : public Folder {
 public:
  NamedLayers(FolderPtr store, const std::string& name, const StoredManifest& manifest)
      : store_(std::move(store)),
        name_(std::string(kScheme) + name),
        manifest_(manifest.content),
        paths_{{kManifestName, manifest.path}} {
    for (const Layer& layer : ReadLayers(*manifest_)) {
      paths_[layer.file] = BlobPath(*store_, layer.hash);
      digests_[layer.file] = ParseDigest(layer.hash);
    }
  }

  // Messages refer to a layer by the path of its blob, because that path contains the layer's expected hash.
  std::string Describe(const std::string& name) const override {
    return paths_.contains(name) && name != kManifestName ? store_->Describe(paths_.at(name)) : JoinPath(name_, name);
  }

  std::vector<FolderEntry> List(const std::string& name) const override {
    std::vector<FolderEntry> entries;
    for (const auto& [file, path] : paths_) {
      if (!name.empty() && name != ".") continue;
      entries.push_back(FindEntry(file).value_or(FolderEntry()));
      entries.back().name = file;
    }
    return entries;
  }

 private:
  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    if (name == ".") return FolderEntry{.is_folder = true};
    std::optional<FolderEntry> entry = paths_.contains(name) ? store_->Find(paths_.at(name)) : std::nullopt;
    if (entry && digests_.contains(name)) entry->sha256 = digests_.at(name);
    if (entry && name == kManifestName && manifest_->disk_path().empty())
      return FolderEntry{
          .name = name, .size = manifest_->size(), .attributes = entry->attributes, .stamp = entry->stamp};
    return entry;
  }

  SourcePtr OpenFile(const std::string& name) const override {
    if (!paths_.contains(name)) throw SystemError(Describe(name), "open it", ENOENT);
    if (!FindEntry(name)) throw Error(kAbsent, Describe(name), "this layer is missing", "run `ollama pull` again");
    const SourcePtr file = store_->Open(paths_.at(name));
    return name == kManifestName ? AsFile(manifest_, Describe(name), file->attributes()) : file;
  }

  FolderPtr store_;
  std::string name_;
  SourcePtr manifest_;
  std::map<std::string, std::string> paths_;
  std::map<std::string, std::optional<Digest>> digests_;
};

// Shortens a model name as `ollama list` does, by removing the default registry (under either of its two host names)
// and then the default namespace, "library/".
std::string Shortened(std::string name) {
  for (const std::string_view host : {"registry.ollama.ai/", "ollama.com/"}) {
    if (!name.starts_with(host)) continue;
    name.erase(0, host.size());
    return name.starts_with("library/") ? name.substr(name.find('/') + 1) : name;
  }
  return name;
}

}  // namespace

// If $OLLAMA_MODELS is not set, the user's own Ollama store comes first, and then the store of the system-wide service.
std::vector<FolderPtr> FindStores(Runtime& runtime) {
  if (const std::string named = FromEnvironment({"OLLAMA_MODELS"}); !named.empty())
    return {LocalFolder(named, runtime)};
  return {LocalFolder(FromEnvironment({"HOME"}) + "/.ollama/models", runtime),
          LocalFolder("/usr/share/ollama/.ollama/models", runtime)};
}

bool IsStore(const Folder& folder) {
  const auto is_there = [&](const char* name) { return folder.HasFolder(name); };
  return !folder.is_remote() && std::ranges::any_of(kManifestFolders, is_there) && is_there("blobs");
}

std::map<std::string, std::string> ListModels(const Folder& store) {
  std::map<std::string, std::string> models;
  for (const char* manifests : kManifestFolders) {
    if (!store.HasFolder(manifests)) continue;
    for (const FolderEntry& entry : store.Subfolder(manifests)->Walk()) {
      const Path path = entry.name;
      if (entry.is_folder || std::ranges::count(entry.name, '/') != 3 || path.filename().native().starts_with('.'))
        continue;
      models.emplace(Shortened(path.parent_path().native() + ":" + path.filename().native()),
                     JoinPath(manifests, entry.name));
    }
  }
  return models;
}

FolderPtr ModelFolder(const FolderPtr& store, const std::string& name, const std::string& manifest) {
  return std::make_shared<NamedLayers>(store, name, ChooseManifest(*store, manifest));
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
              others.empty() ? "Ollama has no models here" : "Ollama has no such model; it has " + Listed(others),
              "run `ollama pull`, or name its store in OLLAMA_MODELS");
}

}  // namespace tensormount::ollama
