#include "open/plain_bases.h"

#include <regex>

#include "base/environment.h"
#include "base/text.h"
#include "open/hub_name.h"
#include "open/ollama_store.h"
#include "open/published.h"
#include "open/store_folders.h"
#include "open/stored_pack.h"
#include "open/unmounted_folder.h"
#include "pack/read/plain_base.h"
#include "remote/hub_address.h"
#include "remote/hub_settings.h"
#include "remote/url.h"
#include "source/local.h"

namespace tensormount {
namespace {

using WantedFile = pack::Manifest::BaseFile;

// Runs `look` and ignores access errors: a location that cannot be searched counts as not having the file.
void IgnoringAccessErrors(const std::function<void()>& look) try { look(); } catch (const Error& failure) {
  failure.RethrowUnless({kProblemWithFile, kSystemFailure, kUsage});
}

// Searches for one delta base of a pack, where the base is an ordinary, unpacked file. Collects candidate files until a
// hash confirms one of them.
class PlainBaseSearch {
 public:
  PlainBaseSearch(const WantedFile& wanted, Runtime& runtime)
      : wanted_(wanted), hex_(Hex(wanted.sha256)), runtime_(runtime), job_{{.stop = runtime.options.stop}} {}

  pack::PlainSearchResult Run(std::span<const FolderPtr> folders, pack::SearchScope scope) && {
    for (const FolderPtr& folder : folders) {
      if (!folder->is_remote()) LookByName(*folder);
    }
    if (scope == pack::SearchScope::kEverywhere) LookInKnownLocations();
    for (const FolderPtr& folder : folders) {
      if (!folder->is_remote()) LookBySize(*folder);
    }
    Decide();
    if (scope == pack::SearchScope::kGivenLocalFolders) return std::move(result_);
    for (const FolderPtr& folder : folders) {
      if (!folder->is_remote()) continue;
      LookByName(*folder);
      LookBySize(*folder);
    }
    Decide();
    return std::move(result_);
  }

 private:
  std::string RepositoryFolder() const { return HubFolderName(wanted_.plain.value().repository); }

  // Tries the paths in `folder` at which the wanted file is expected. `folder` may be the base model's own folder, the
  // parent of that folder, or a Hugging Face cache.
  void LookByName(const Folder& folder) {
    if (!IsContainedPath(wanted_.path)) return;
    LookAt(folder, JoinPath(wanted_.pack_name, wanted_.path), true);
    for (const std::string& name : std::set<std::string>{wanted_.path, Path(wanted_.path).filename()})
      LookAt(folder, name, wanted_.path == wanted_.pack_name);
    if (folder.is_remote()) return;
    LookAt(folder, "blobs/" + hex_, true);
    if (pack::IsOnHub(wanted_)) LookAt(folder, RepositoryFolder() + "/blobs/" + hex_, true);
  }

  // Tries every file in `folder` that has the right size, in case the wanted file has been renamed.
  void LookBySize(const Folder& folder) {
    IgnoringAccessErrors([&] {
      if (result_.found || !folder.CanList()) return;
      for (const FolderEntry& file : folder.Files()) {
        if (file.size == wanted_.size) LookAt(folder, file.name, false);
      }
    });
  }

  void LookInKnownLocations() {
    LookInHubCache();
    LookInStores();
    IgnoringAccessErrors([&] {
      for (const FolderPtr& store : ollama::FindStores(runtime_)) LookAt(*store, "blobs/sha256-" + hex_, true);
    });
  }

  void LookInHubCache() {
    const Path cache = remote::FindHubCache();
    if (pack::IsOnHub(wanted_) && IsContainedPath(wanted_.path)) {
      LookAtPath(cache / RepositoryFolder() / "snapshots" / wanted_.plain.value().revision / wanted_.path);
    }
    // Try every cached repository too. The same blob may belong to another revision, or to a mirror of the repository
    // under another name.
    IgnoringAccessErrors([&] {
      const std::optional<Place> unmounted = store::LocateInUnmountedFolder(cache, runtime_);
      const FolderPtr all = unmounted ? unmounted->folder : LocalFolder(cache, runtime_);
      if (result_.found) return;
      for (const FolderEntry& repository : all->List("")) LookAt(*all, repository.name + "/blobs/" + hex_, true);
    });
  }

  void LookInStores() {
    IgnoringAccessErrors([&] {
      std::vector<Path> stores = store::RegisteredStoreFolders();
      stores.insert(stores.begin(), {FromEnvironment({"TENSORMOUNT_STORE"}), store::DefaultStoreFolder()});
      for (const Path& store : stores) {
        if (result_.found || store.empty()) continue;
        IgnoringAccessErrors(
            [&] { result_.found = store::OpenStoredPack(store / "packs", wanted_.sha256, runtime_).OpenFirstFile(); });
      }
    });
  }

  void LookAtPath(const Path& path) {
    IgnoringAccessErrors([&] {
      std::error_code absent;
      const std::optional<Place> unmounted =
          std::filesystem::exists(path, absent) ? std::nullopt : store::LocateInUnmountedFolder(path, runtime_);
      LookAt(*(unmounted ? unmounted->folder : LocalFolder(path.parent_path(), runtime_)), path.filename(), true);
    });
  }

  void LookAt(const Folder& folder, const std::string& name, bool is_expected_path) {
    if (result_.found) return;
    IgnoringAccessErrors([&] {
      const std::optional<FolderEntry> entry = folder.Find(name);
      if (!entry || entry->is_folder || entry->is_special) return;
      const SourcePtr file = folder.Open(name);
      const std::optional<PublishedHash> published =
          entry->disk_path.empty() ? HashInListing(*entry) : FindPublishedHash(entry->disk_path);
      const bool is_hash_known = published && published->is_sha256();
      const bool may_be_it = file->size() == wanted_.size && (!is_hash_known || published->hex == hex_) &&
                             (!wanted_.plain || pack::SampleHashOf(*file, job_.read) == wanted_.plain->sample_hash);
      if (!may_be_it) {
        if (is_expected_path && result_.mismatched_file.empty() && !pack::IsPack(*file))
          result_.mismatched_file = file->name();
      } else if (is_hash_known) {
        result_.found = file;
      } else if (seen_.insert(file->identity()).second) {
        candidates_.push_back(file);
      }
    });
  }

  // Picks the wanted file from `candidates_`, normally by SHA-256. Hashing a large file would make opening slow, so the
  // SHA-256 is skipped if a large file is the only candidate. A hash of a few samples of that file has already matched.
  // A wrong file cannot produce wrong data, because every decoded chunk is verified by its own checksum.
  void Decide() {
    constexpr uint64_t kLargestToHash = 64 * kMiB;
    const bool needs_hash = candidates_.size() > 1 || !wanted_.plain || wanted_.size <= kLargestToHash;
    for (const SourcePtr& file : std::exchange(candidates_, {})) {
      if (result_.found) return;
      IgnoringAccessErrors([&] {
        if (!needs_hash || job_.Sha256Of(*file) == wanted_.sha256) result_.found = file;
        if (result_.mismatched_file.empty()) result_.mismatched_file = file->name();
      });
    }
  }

  const WantedFile& wanted_;
  const std::string hex_;
  Runtime& runtime_;
  Job job_;
  std::set<Key> seen_;
  std::vector<SourcePtr> candidates_;
  pack::PlainSearchResult result_;
};

// Works out the file's Hub repository and revision, from its URL or from its path in a Hub cache.
std::optional<remote::HubAddress> FindOnHub(const Folder& folder, const FolderEntry& entry) {
  if (!entry.commit.empty()) {
    std::optional<remote::HubAddress> address = remote::HubAddress::Parse(folder.Describe(entry.name));
    if (address) address->revision = entry.commit;
    return address && address->kind == "models" ? address : std::nullopt;
  }
  if (entry.disk_path.empty()) return std::nullopt;
  const Path path = WithParentResolved(entry.disk_path);
  for (Path snapshot = path.parent_path(); snapshot.has_relative_path(); snapshot = snapshot.parent_path()) {
    const std::string name = snapshot.parent_path().parent_path().filename();
    if (snapshot.parent_path().filename() != "snapshots" || !name.starts_with("models--")) continue;
    return remote::HubAddress{.repository = std::regex_replace(name.substr(name.find("--") + 2), std::regex("--"), "/"),
                              .revision = snapshot.filename(),
                              .path = path.lexically_relative(snapshot)};
  }
  return std::nullopt;
}

}  // namespace

pack::FindPlainBase PlainBaseFinder(Runtime& runtime) {
  return [&runtime](const WantedFile& wanted, std::span<const FolderPtr> folders, pack::SearchScope scope) {
    return PlainBaseSearch(wanted, runtime).Run(folders, scope);
  };
}

WantedFile DescribePlainBase(const std::string& source, const Folder& folder, const FolderEntry& entry) {
  WantedFile record{.size = entry.size, .path = entry.name, .plain = pack::Manifest::PlainFile()};
  Path named = remote::IsUrl(source) ? Path(source.substr(0, source.find_first_of("?#")))
                                     : std::filesystem::absolute(source).lexically_normal();
  if (const std::optional<remote::HubAddress> address = FindOnHub(folder, folder.Find(entry.name).value_or(entry))) {
    record.plain = {.repository = address->repository, .revision = address->revision};
    record.path = address->path;
    named = address->repository;
  }
  record.pack_name = (named.has_filename() ? named : named.parent_path()).filename();
  // Do not record a password in the pack. For a URL with no path, the name taken above may be "user:password@host".
  if (!IsContainedPath(record.pack_name) || record.pack_name.find('@') != std::string::npos) record.pack_name = "base";
  return record;
}

}  // namespace tensormount
