#include "store/store.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file_lock.h"
#include "base/wording.h"
#include "open/open.h"
#include "ops/pack_output.h"
#include "output/disk.h"
#include "output/staged_output.h"

namespace tensormount::store {
namespace {

constexpr std::string_view kReadme =
    "This is a tensormount store. It holds the ONLY COPY of the folders that `tensormount shrink` was given.\n"
    "It is not a cache: do not delete it, and back it up whole.\n\n"
    "packs/     The model files, compressed, each named by its SHA-256. Some depend on others.\n"
    "folders/   Each shrunk folder's other files, and its settings.\n\n"
    "`tensormount store status --store THIS` lists them, and `tensormount restore PATH` makes one plain again.\n";

// Returns the hashes of the entries in `folder` that are named by a hex SHA-256 followed by `extension`.
std::set<Digest> HashesIn(const Path& folder, std::string_view extension) {
  std::set<Digest> all;
  for (const std::string_view name : LinkStatus(folder) ? NamesIn(folder, folder) : std::vector<std::string>()) {
    if (!name.ends_with(extension)) continue;
    if (const std::optional<Digest> sha256 = ParseDigest(name.substr(0, name.size() - extension.size())))
      all.insert(*sha256);
  }
  return all;
}

// Opens the store's lock file. Falls back to read-only, so that `store check` works on a store that cannot be written.
File OpenLockFile(const Path& folder) try {
  return {folder / "lock", O_RDWR | O_CREAT, 0600};
} catch (const Error& failure) {
  failure.RethrowUnless(kRefused);
  return {LinkStatus(folder / "lock") ? folder / "lock" : folder, O_RDONLY};
}

}  // namespace

Store::Store(const Path& folder) : folder_(WithParentResolved(folder / ".")) {}

void Store::RequireExists() const {
  if (!Exists())
    throw Error(kAbsent, folder_.native(), "there is no store here", {"mount its disk, or check ", Term::kStoreOption});
}

void Store::Create() const {
  for (const Path& part : {packs(), shrunk_folders()}) disk::CreateFolders(part, S_IRWXU);
  if (!LinkStatus(folder_ / "README")) File(folder_ / "README", O_WRONLY | O_CREAT, 0600).Write(AsBytes(kReadme));
  for (Path above = folder_; above.has_relative_path() && access(above.c_str(), R_OK) == 0; above = above.parent_path())
    File(above, O_RDONLY).Sync();
}

File WaitForLock(File file, const std::string& waiting, const Runtime& runtime) {
  constexpr int kQuietAttempts = 50;
  for (int attempt = 0; !TryToLock(file, std::chrono::milliseconds(20)); ++attempt) {
    if (attempt == kQuietAttempts) runtime.Note(waiting);
    if (runtime.options.stop.stop_requested()) throw Cancelled();
  }
  return file;
}

File Store::Lock(const Runtime& runtime) const {
  return WaitForLock(OpenLockFile(folder_), "waiting for another command that is changing " + folder_.native(),
                     runtime);
}

void Store::RemoveUnfinished() const { disk::RemoveAll(StagedOutput::StagingFor(incoming())); }

void Store::Write(const Digest& sha256, const LinkRecord& record) const {
  disk::CreateFolders(records(), S_IRWXU);
  record.Write(RecordPath(sha256));
}

void Store::MarkUnlinked(const Digest& sha256) const {
  disk::CreateFolders(marks(), S_IRWXU);
  File(marks() / Hex(sha256), O_WRONLY | O_CREAT, 0600).Close();
  disk::Sync(marks());
  disk::Sync(folder_);
  disk::RemoveFile(RecordPath(sha256));
}

void Store::MarkForRecoding(const Digest& sha256) const {
  disk::CreateFolders(recoding_marks(), S_IRWXU);
  File(recoding_marks() / Hex(sha256), O_WRONLY | O_CREAT, 0600).Close();
}

void Store::UnmarkForRecoding(const Digest& sha256) const { disk::RemoveFile(recoding_marks() / Hex(sha256)); }

std::set<Digest> Store::ListForRecoding() const { return HashesIn(recoding_marks(), ""); }

// Syncs the deletion, because the caller may delete this pack's delta bases next. Without the sync, a power cut could
// bring this pack back while its bases stay deleted.
void Store::Remove(const Digest& sha256) const {
  disk::RemoveFile(PackPath(sha256));
  disk::Sync(packs());
  disk::RemoveFile(marks() / Hex(sha256));
}

std::vector<Digest> Store::List() const {
  std::set<Digest> all = HashesIn(packs(), ".tmpack");
  all.merge(HashesIn(records(), ".json"));
  return {all.begin(), all.end()};
}

std::set<Digest> Store::ListUnlinked() const {
  std::set<Digest> unlinked = HashesIn(marks(), "");
  for (const Digest& linked : HashesIn(records(), ".json")) unlinked.erase(linked);
  return unlinked;
}

uint64_t Store::DiskBytes(const Digest& sha256) const {
  uint64_t bytes = 0;
  for (const Path& path : {PackPath(sha256), RecordPath(sha256)}) {
    if (const std::optional<struct stat> status = LinkStatus(path)) bytes += DiskUsageOf(*status);
  }
  return bytes;
}

std::optional<LinkRecord> Store::ReadSavedRecord(const Digest& sha256) const try {
  if (!LinkStatus(RecordPath(sha256))) return std::nullopt;
  return LinkRecord::Read(RecordPath(sha256));
} catch (const Error& failure) {
  failure.RethrowUnless(kDamage);
  return std::nullopt;
}

std::optional<LinkRecord> Store::ReadRecord(const Digest& sha256, Runtime& runtime) const {
  if (std::optional<LinkRecord> saved = ReadSavedRecord(sha256)) return saved;
  if (!HasPack(sha256)) return std::nullopt;
  return LinkRecord::Rebuild(ReadManifest(sha256, runtime).files.front());
}

std::vector<Damage> Store::Verify(const Digest& sha256, const Runtime& runtime, Job& job) const try {
  const RuntimePtr own = runtime.StartIsolated(true);
  const pack::Pack pack = Open(sha256, *own);
  for (const ModelFile& shard : pack.shards) DropFromPageCache(shard.disk_path());
  return tensormount::Verify({}, ProvenanceOf(pack), *own, job);
} catch (const Error& failure) {
  failure.RethrowUnless(kAbsentOrDamaged);
  return {{runtime.Explain(failure)}};
}

}  // namespace tensormount::store
