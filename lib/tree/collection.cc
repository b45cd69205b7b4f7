#include "tree/collection.h"

#include <set>

#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/checkpoint.h"
#include "open/in_archive.h"
#include "open/ollama_store.h"
#include "open/open.h"
#include "open/published.h"
#include "open/scan.h"
#include "tree/tree.h"

namespace tensormount {
namespace {

// Returns a directory that calls `make` when it is first used. If `make` fails, the directory holds only an ERROR.txt.
// A temporary failure is thrown instead, so that the next use tries again.
DirectoryPtr LazyOrErrorFile(const std::string& name, std::function<DirectoryPtr()> make, const RuntimePtr& runtime) {
  return Lazily([name, make = std::move(make), runtime] {
    try {
      return make();
    } catch (const Error& failure) {
      failure.RethrowUnless({kProblemWithFile, kUsage});
      const Skipped whole{name, runtime->Explain(failure),
                          failure.Is(kDamage) ? Skipped::Kind::kLost : Skipped::Kind::kWeight};
      const auto directory = std::make_shared<FixedDirectory>();
      directory->AddText("ERROR.txt", [whole] { return whole.reason + "\n"; });
      return WithOmissions(directory, [whole] { return std::vector{whole}; });
    }
  });
}

std::vector<Skipped> OmissionsOfAll(const Directory& directory) {
  std::vector<Skipped> omissions;
  for (size_t index = 0; index < directory.size(); ++index) {
    std::ranges::move(directory.At(index).directory->Omissions(), std::back_inserter(omissions));
  }
  return omissions;
}

// Builds the directory for a folder that is a checkpoint and also holds other models. `tree` shows the checkpoint, and
// `own` shows the other models and the subfolders. If both have an entry of the same name, `own` wins.
DirectoryPtr Merged(const DirectoryPtr& own, const DirectoryPtr& tree) {
  return WithOmissions(Overlaid(own, tree), [=] {
    std::vector<Skipped> omissions = OmissionsOfAll(*own);
    // In a distributed checkpoint, each process (rank) saves its own file. Opened as a separate model, such a file
    // reports the other ranks' data as missing. `tree` includes every rank, so drop those reports.
    std::erase_if(omissions, [](const Skipped& one) { return one.scope == Skipped::Scope::kOtherRanks; });
    std::ranges::move(tree->Omissions(), std::back_inserter(omissions));
    return omissions;
  });
}

// Restricts the permissions of each entry of `tree` to `attributes`. A model's directory is listed before the model is
// opened, so the directory gets the permissions of just one of the model's files. Opening the model may reveal shards
// with stricter permissions, and this function applies those to the directory's contents.
DirectoryPtr LimitedTo(const Attributes& attributes, const DirectoryPtr& tree) {
  const auto limited = std::make_shared<FixedDirectory>();
  for (size_t index = 0; index < tree->size(); ++index) {
    limited->Add(tree->NameAt(index), [=] {
      Node node = tree->At(index);
      node.attributes.LimitTo(attributes);
      return node;
    });
  }
  return WithOmissions(limited, [tree] { return tree->Omissions(); });
}

struct Collector {
  OpenOptions options;
  std::vector<const View*> views;
  RuntimePtr runtime;

  DirectoryPtr Folder(const FolderPtr& folder) const {
    return LazyOrErrorFile(
        folder->Describe(""), [*this, folder] { return List(EnterSnapshot(folder)); }, runtime);
  }

  DirectoryPtr ModelAt(const Place& place) const {
    const auto open = [*this, place] {
      try {
        const OpenedPtr opened = OpenModel(place, options, *runtime);
        return LimitedTo(opened->provenance().attributes, MakeTree(opened, views, *runtime));
      } catch (const Error& failure) {
        failure.RethrowUnless(kSeveralModels);
        const FolderPtr archive = OpenArchive(place.folder, place.file, *runtime);
        if (!archive) throw;
        return List(archive);
      }
    };
    return LazyOrErrorFile(place.folder->Describe(place.file), open, runtime);
  }

  // Returns a directory of the Ollama models whose names start with `prefix`. Each slash in a name starts a
  // subdirectory, so `prefix` is empty or ends with a slash.
  DirectoryPtr OllamaModels(const FolderPtr& store, const std::map<std::string, std::string>& models,
                            const std::string& prefix) const {
    const auto directory = std::make_shared<FixedDirectory>();
    for (const auto& model : models) {
      if (!model.first.starts_with(prefix)) continue;
      const size_t slash = model.first.find('/', prefix.size());
      const std::string step = model.first.substr(prefix.size(), slash - prefix.size());
      if (directory->Find(step)) continue;
      const auto open = [*this, store, model] {
        return ModelAt({ollama::ModelFolder(store, model.first, model.second)});
      };
      const DirectoryPtr inside = slash == std::string::npos
                                      ? LazyOrErrorFile(model.first, open, runtime)
                                      : OllamaModels(store, models, model.first.substr(0, slash + 1));
      directory->Add(step, [inside] { return Node{.directory = inside}; });
    }
    return WithOmissions(directory, [directory] { return OmissionsOfAll(*directory); });
  }

  DirectoryPtr List(const FolderPtr& folder) const {
    if (ollama::IsStore(*folder)) {
      if (const auto named = ollama::ListModels(*folder); !named.empty()) return OllamaModels(folder, named, "");
    }
    const FolderScan scan = FolderScan::Of(folder, *runtime);
    std::set<std::string> models;
    for (const Candidate& candidate : scan.files) models.insert(candidate.name);
    std::vector<FolderEntry> entries = folder->List("");
    std::ranges::sort(entries, NaturalLess, &FolderEntry::name);

    const std::optional<Checkpoint>& checkpoint = scan.checkpoint;
    const auto directory = std::make_shared<FixedDirectory>();
    for (const FolderEntry& entry : entries) {
      if (checkpoint && std::ranges::count(checkpoint->format->subfolders, entry.name) > 0) continue;
      if (checkpoint && entry.is_folder && checkpoint->HasDataFolder(entry.name)) continue;
      // Skip the shared blobs folder of the Hugging Face cache. Each blob also appears in a repository's folder, under
      // the file's real name.
      if (entry.is_folder && entry.name == "blobs" && folder->Find(JoinPath(entry.name, kSharedBlobsMark))) continue;
      if (entry.is_folder ? entry.name.starts_with('.') : !models.contains(entry.name)) continue;
      directory->Add(entry.name, [*this, folder, entry] {
        return Node{
            .directory = entry.is_folder ? Folder(folder->Subfolder(entry.name)) : ModelAt({folder, entry.name}),
            .attributes = entry.attributes};
      });
    }
    if (!checkpoint) return WithOmissions(directory, [directory] { return OmissionsOfAll(*directory); });
    return Merged(directory, ModelAt(Place::CheckpointIn(folder)));
  }
};

}  // namespace

DirectoryPtr MakeCollection(const Place& place, const OpenOptions& options, const std::vector<const View*>& views,
                            Runtime& runtime) {
  if (!place.file.empty()) {
    throw Error(kUsage, place.folder->Describe(place.file), "this is a file",
                {"give ", Term::kCollectionOption, " a folder or a pack"});
  }
  return Collector{OptionsWithin(place, options), views, runtime.shared_from_this()}.Folder(place.folder);
}

}  // namespace tensormount
