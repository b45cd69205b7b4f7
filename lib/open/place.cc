#include "open/place.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/wording.h"
#include "formats/advice.h"
#include "formats/ollama.h"
#include "open/hub_name.h"
#include "open/in_archive.h"
#include "open/ollama_store.h"
#include "open/other_steps.h"
#include "open/plain_bases.h"
#include "open/shrunk_path.h"
#include "open/store_link.h"
#include "open/unmounted_folder.h"
#include "output/merge.h"
#include "remote/remote.h"
#include "remote/url.h"
#include "source/local.h"

namespace tensormount {
namespace {

// The file or folder, on a disk or a server, that the user's path resolves to. If the path continues inside a pack or
// an archive, `inside` is the rest of the path: for model.tmpack/unet, it is "unet".
struct ResolvedSource {
  Place place;
  std::string inside;
};

FolderPtr NamedFolder(const std::string& name, Runtime& runtime) {
  return remote::IsUrl(name) ? remote::OpenUrl(name.ends_with('/') ? name : name + "/", runtime).folder
                             : LocalFolder(name, runtime);
}

// Whether `name` is the first shard of a pack, even though the file is missing or does not look like a pack. This is
// assumed if a second shard is next to `name`. The remaining shards may be enough to open the pack.
bool IsLostFirstShard(const Folder& folder, const std::string& name) {
  const std::string second = name + pack::SuffixOf(1);
  const bool is_worth_a_look = !folder.is_remote() || name.ends_with(".tmpack");
  return is_worth_a_look && folder.Find(second) && pack::IsLaterShard(*folder.Open(second));
}

// Throws a helpful error if `path` fails to resolve because it is a symlink into a store that is not mounted.
void RequireNoStoreLink(const Path& path) {
  const std::optional<store::Link> link = LinkTarget(path) ? store::Link::At(store::LastStep(path)) : std::nullopt;
  if (!link) return;
  throw Error(kAbsent, path.native(), "it is a link into " + link->store.native() + ", which does not serve it",
              {"run ", Term::kStoreMountCommand});
}

ResolvedSource FollowPath(const std::string& source, Runtime& runtime) {
  Path path(source);
  Path inside;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) {
    if (std::optional<Place> place = store::LocateInUnmountedFolder(path, runtime)) return {*std::move(place)};
  }
  for (; stat(path.c_str(), &status) != 0; path = path.parent_path()) {
    const int code = errno;
    if (const FolderPtr folder = LocalFolder(path.parent_path(), runtime);
        code == ENOENT && IsLostFirstShard(*folder, path.filename())) {
      return {{folder, path.filename().native() + pack::SuffixOf(1)}};
    }
    // TensorFlow names a checkpoint by the common prefix of its files.
    if (code == ENOENT && stat((path.native() + ".index").c_str(), &status) == 0)
      return {{LocalFolder(path.parent_path(), runtime), path.filename().native() + ".index"}};
    if (code == ENOENT || IsDaemonGone(code)) RequireNoStoreLink(path);
    if (code != ENOTDIR) throw SystemError(source, "open it", code);
    inside = inside.empty() ? path.filename() : path.filename() / inside;
  }
  if (!S_ISDIR(status.st_mode)) return {{LocalFolder(path.parent_path(), runtime), path.filename()}, inside};
  RequireNoUnfinishedMerge(path);
  return {{LocalFolder(path, runtime)}};
}

// Whether nothing exists at `path`. This also looks inside shrunk folders that are not mounted. A broken symlink counts
// as existing. So does a path that continues past a file, because that file may be a pack or an archive.
bool IsAbsentPath(const Path& path) {
  const std::optional<store::PlaceInShrunkFolder> unmounted = store::FollowUnmounted(path.parent_path() / ".").place;
  if (unmounted) store::RequireOnlyNote(unmounted->point);
  const Path real = unmounted ? unmounted->beneath() / path.filename() : path;
  struct stat status {};
  return lstat(real.c_str(), &status) != 0 && errno == ENOENT;
}

// Decides whether `source` is the name (ORG/NAME) of a model in the Hugging Face cache. Returns nullopt if `source` is
// a path. The Python package's `source_of` makes paths absolute before they get here. Keep the two consistent:
// `source_of` must leave a string unchanged if this function would treat the string as a model name.
std::optional<HubName> AsHubName(const std::string& source) {
  std::optional<HubName> name = HubName::Parse(source);
  if (!name) return std::nullopt;
  // Treat `source` as a path if FollowPath could open it. That is so if any of these exists: the path itself, a
  // TensorFlow checkpoint's SOURCE.index, or the second shard of a pack named `source`.
  for (const std::string& path : {source, source + ".index", source + pack::SuffixOf(1)}) {
    if (!IsAbsentPath(path)) return std::nullopt;
  }
  // If the model is not in the cache, and the ORG in ORG/NAME is a local folder, the user probably mistyped a path.
  if (IsAbsentPath(name->CacheFolder()) && LinkStatus(*Path(source).begin())) return std::nullopt;
  return name;
}

ResolvedSource FollowPathOrName(const std::string& source, Runtime& runtime) {
  const std::optional<HubName> name = AsHubName(source);
  if (!name) return FollowPath(source, runtime);
  if (IsAbsentPath(name->CacheFolder())) throw name->NotInCache();
  ResolvedSource cached = FollowPath(name->CacheFolder(), runtime);
  if (!name->revision.empty()) cached.place.folder = name->SnapshotIn(*cached.place.folder);
  return cached;
}

// A URL may continue inside a pack, as in .../model.tmpack/unet. For a local path ENOTDIR shows where the pack's own
// path ends, but a server gives no such error, so look for the ".tmpack" extension.
ResolvedSource FollowUrl(const std::string& url, Runtime& runtime) {
  constexpr std::string_view kSuffix = ".tmpack";
  const size_t query = url.starts_with("http") ? std::min(url.find_first_of("?#"), url.size()) : url.size();
  if (const size_t at = url.find(std::string(kSuffix) + '/'); at < query) {
    const size_t end = at + kSuffix.size();
    auto [folder, file] = remote::OpenUrl(url.substr(0, end) + url.substr(query), runtime);
    if (!file.empty() && folder->Find(file)) {
      const std::string inside = url.substr(end + 1, query - end - 1);
      return {{std::move(folder), std::move(file)}, url.starts_with("http") ? remote::Decoded(inside) : inside};
    }
  }
  auto [folder, file] = remote::OpenUrl(url, runtime);
  return {{std::move(folder), std::move(file)}};
}

ResolvedSource FollowSource(const std::string& source, Runtime& runtime) {
  if (remote::IsUrl(source)) return FollowUrl(source, runtime);
  if (source.starts_with(ollama::kScheme)) return {{ollama::Locate(source.substr(ollama::kScheme.size()), runtime)}};
  return FollowPathOrName(source, runtime);
}

// Removes empty and "." components, so that each path has one spelling.
std::string WithoutDots(const Path& path) {
  Path plain;
  for (const Path& step : path) {
    if (!step.empty() && step != ".") plain /= step;
  }
  return plain;
}

void Descend(Place& place, const std::string& subpath, const Remedy& remedy) {
  const std::optional<FolderEntry> entry = place.folder->Find(subpath);
  // A server may have no entries for folders, so a missing remote entry is assumed to be a folder.
  if (!entry && !place.folder->is_remote()) {
    throw Error(kAbsent, place.folder->Describe(subpath), "there is no such model", remedy);
  }
  const bool is_folder = !entry || entry->is_folder;
  place.file = is_folder ? "" : Path(subpath).filename();
  place.folder = place.folder->Subfolder(is_folder ? subpath : Path(subpath).parent_path().string());
  place.repository = nullptr;
}

}  // namespace

bool HasScheme(std::string_view source) { return remote::IsUrl(source) || source.starts_with(ollama::kScheme); }

std::string AbsoluteSource(const std::string& source) {
  if (HasScheme(source) || AsHubName(source)) return source;
  std::error_code unknown;
  return std::filesystem::absolute(source, unknown);
}

OpenOptions OptionsWithin(const Place& place, OpenOptions options) {
  if (!place.pack) return options;
  options.shards.clear();
  if (!options.pin) return options;
  options.pin.reset();
  options.bases.clear();
  options.is_sealed = true;
  return options;
}

Place LocateWhole(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  auto [place, inside] = FollowSource(source, runtime);
  EnterPack(place, options, runtime);
  if (options.pin && !place.pack)
    throw Error(kUsage, remote::Redacted(source), "only a pack can be pinned, and this is not a pack",
                "name the .tmpack file itself, on a disk or a server");
  if (!place.pack && (!inside.empty() || !options.model.empty())) EnterArchive(place, runtime);
  if (!inside.empty() && !place.file.empty()) throw SystemError(remote::Redacted(source), "open it", ENOTDIR);
  inside = WithoutDots(inside);
  if (!inside.empty()) {
    Descend(place, inside, "check the path");
    if (place.pack) place.pack->files = place.folder;
  }
  if (options.model.empty()) return std::move(place);
  if (!place.file.empty()) {
    throw Error(kUsage, remote::Redacted(source), "this is a file, and a model is chosen within a folder or pack",
                {"leave out ", Term::kModelOption});
  }
  if (!place.pack) EnterSnapshot(place);
  Descend(place, options.model, {"check ", Term::kModelOption});
  if (!place.pack && !place.archive && !place.folder->is_remote()) RequireNoUnfinishedMerge(place.folder->Describe(""));
  EnterPack(place, options, runtime);
  return std::move(place);
}

Place Locate(const std::string& source, const OpenOptions& options, Runtime& runtime) {
  Place place = LocateWhole(source, options, runtime);
  EnterSnapshot(place);
  return place;
}

bool IsHubRepository(const Folder& folder) {
  return !folder.is_remote() && folder.HasFolder("snapshots") && (folder.Find("refs") || folder.Find("blobs"));
}

FolderPtr EnterSnapshot(const FolderPtr& folder) {
  if (!IsHubRepository(*folder)) return folder;
  if (folder->Find("refs/main")) return folder->Subfolder("snapshots/" + ReadHubReference(*folder, "main"));
  const std::vector<FolderEntry> revisions = folder->List("snapshots");
  if (revisions.size() == 1) return folder->Subfolder("snapshots/" + revisions.front().name);
  throw Error(kAbsent, folder->Describe(""),
              fmt::format("it has {} and no refs/main", Counted(revisions.size(), "snapshot")),
              "name one of the folders under snapshots/");
}

void EnterSnapshot(Place& place) {
  if (!place.file.empty() || !IsHubRepository(*place.folder)) return;
  place.repository = std::exchange(place.folder, EnterSnapshot(place.folder));
}

FolderPtr ShardsFolder(const Place& place, const OpenOptions& options, Runtime& runtime) {
  return options.shards.empty() || place.pack ? place.folder : NamedFolder(options.shards, runtime);
}

bool EnterPack(Place& place, const OpenOptions& options, Runtime& runtime) {
  if (place.file.empty() || place.pack) return false;
  const SourcePtr file = place.folder->Open(place.file);
  if (!pack::IsPack(*file) && !IsLostFirstShard(*place.folder, place.file)) return false;
  pack::Search search{.shards = ShardsFolder(place, options, runtime), .salvage = options.salvage, .pin = options.pin};
  if (!options.bases.empty()) search.bases = {NamedFolder(options.bases, runtime)};
  if (!options.is_sealed && !file->disk_path().empty()) {
    search.list_other_steps = [&] {
      std::vector<FolderPtr> folders;
      for (const Path& folder : FoldersOfOtherSteps(file->disk_path())) folders.push_back(LocalFolder(folder, runtime));
      return folders;
    };
  }
  if (!options.is_sealed) search.find_plain = PlainBaseFinder(runtime);
  if (const Path typed = file->disk_path(); !typed.empty() && std::filesystem::is_symlink(typed)) {
    search.bases.push_back(LocalFolder(std::filesystem::canonical(typed).parent_path(), runtime));
  }
  try {
    place.pack = pack::OpenPack(place.folder, pack::FirstShardOf(*file, place.file), std::move(search), runtime);
  } catch (const Error& failure) {
    ThrowAdviceOn(failure, *place.folder);
    throw;
  }
  place.pack_attributes = place.folder->Find(place.file).value_or(FolderEntry()).attributes;
  place.folder = place.pack->files;
  place.file.clear();
  place.repository = nullptr;
  return true;
}

bool EnterArchive(Place& place, Runtime& runtime) {
  const FolderPtr inside = OpenArchive(place.folder, place.file, runtime);
  if (!inside) return false;
  if (!place.archive && !place.pack) place.archive = ModelFile::Of(place.folder->Open(place.file));
  place.folder = inside;
  place.file.clear();
  place.repository = nullptr;
  return true;
}

}  // namespace tensormount
