#include "store/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/system.h"
#include "base/wording.h"
#include "open/open.h"
#include "ops/pack_output.h"
#include "output/disk.h"
#include "output/staged_output.h"
#include "pack/find_manifest.h"
#include "source/local.h"

namespace tensormount::store {
namespace {

constexpr const char* kUnfinishedRecord = ".unfinished";

// A store that we may not write to can still be checked.
File OpenLockFile(const Path& folder) try {
  return {folder / "lock", O_RDWR | O_CREAT, 0600};
} catch (const Error& failure) {
  failure.RethrowUnless(kRefused);
  return {LinkStatus(folder / "lock") ? folder / "lock" : folder, O_RDONLY};
}

}  // namespace

Path Store::DefaultFolder() {
  const Path chosen = FromEnvironment({"TENSORMOUNT_STORE"});
  return chosen.empty() ? UsersFolder() : chosen;
}

Path Store::UsersFolder() {
  const Path data = FromEnvironment({"XDG_DATA_HOME"});
  return (data.is_absolute() ? data : HomeFolder() / ".local/share") / "tensormount/store";
}

Store::Store(const Path& folder) : folder_(InResolvedFolder(folder / ".")) {}

void Store::RequireExists() const {
  if (!Exists()) throw Error(kAbsent, folder_.native(), "there is no store here", {"check ", Term::kStoreOption});
}

void Store::Create() const {
  for (const Path& part : {packs(), records()}) disk::CreateFolders(part, S_IRWXU);
  // Without looking at it, which fails if its daemon has died.
  if (mkdir(mount_point().c_str(), S_IRWXU) != 0 && errno != EEXIST && !IsDaemonGone(errno)) {
    throw SystemError(mount_point().native(), "create it");
  }
}

void Store::RemoveIfEmpty() const {
  for (const Path& part : {mount_point(), records(), packs(), folder_}) rmdir(part.c_str());
}

File Store::Lock(const Runtime& runtime) const {
  File file = OpenLockFile(folder_);
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) runtime.Note("waiting for another command that is changing " + folder_.native());
  while (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw SystemError(file.name(), "lock it");
    if (runtime.options.stop.stop_requested()) throw Cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return file;
}

void Store::RemoveUnfinished() const {
  for (const Path& path : {StagedOutput::StagingFor(incoming()), records() / kUnfinishedRecord}) {
    if (LinkStatus(path)) disk::RemoveAll(path);
  }
}

void Store::Write(const Digest& sha256, const Record& record) const {
  disk::CreateFolders(records(), S_IRWXU);
  File file(records() / kUnfinishedRecord, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  file.Write(AsBytes(record.Serialise()));
  file.Sync();
  file.Close();
  disk::Rename(file.name(), RecordPath(sha256));
  disk::Sync(records());
}

// Synced, since what it rests on may be the next to go.
void Store::Remove(const Digest& sha256) const {
  disk::RemoveFile(PackPath(sha256));
  disk::Sync(packs());
  disk::RemoveFile(RecordPath(sha256));
}

std::vector<Digest> Store::List() const {
  std::set<Digest> all;
  for (const auto& [part, extension] : {std::pair(packs(), ".tmpack"), std::pair(records(), ".json")}) {
    for (const Path name : LinkStatus(part) ? NamesIn(part, part) : std::vector<std::string>()) {
      const std::optional<Digest> sha256 = ParseDigest(name.stem().native());
      if (sha256 && name.extension() == extension) all.insert(*sha256);
    }
  }
  return {all.begin(), all.end()};
}

uint64_t Store::DiskBytes(const Digest& sha256) const {
  uint64_t bytes = 0;
  for (const Path& path : {PackPath(sha256), RecordPath(sha256)}) {
    if (const std::optional<struct stat> status = LinkStatus(path)) bytes += BlocksOf(*status);
  }
  return bytes;
}

void Store::RequireOwnFile(const Digest& sha256, const pack::Manifest& manifest) const {
  if (manifest.files.size() == 1 && manifest.files.front().sha256 == sha256) return;
  throw Error(kCorrupt, PackPath(sha256).native(), "it holds something else than its name says",
              "restore it from another copy of the store");
}

pack::Pack Store::Open(const Digest& sha256, Runtime& runtime) const {
  if (!HasPack(sha256)) {
    throw Error(kAbsent, PackPath(sha256).native(), "this pack is missing",
                {"copy it from a backup, or name the store that has it with ", Term::kStoreOption});
  }
  pack::Pack pack = pack::OpenPack(LocalFolder(packs(), runtime), PackName(sha256), {}, runtime);
  RequireOwnFile(sha256, pack.family->root().manifest());
  return pack;
}

pack::Manifest Store::ReadManifest(const Digest& sha256, Runtime& runtime) const {
  const FolderPtr folder = LocalFolder(packs(), runtime);
  pack::Manifest manifest = pack::FindManifest(*folder, PackName(sha256), *folder, runtime);
  RequireOwnFile(sha256, manifest);
  return manifest;
}

std::optional<Record> Store::ReadSavedRecord(const Digest& sha256) const try {
  if (!LinkStatus(RecordPath(sha256))) return std::nullopt;
  const File file(RecordPath(sha256), O_RDONLY);
  return Record::Parse(file.Read({0, static_cast<uint64_t>(file.Status().st_size)}).text(), file.name());
} catch (const Error& failure) {
  failure.RethrowUnless(kDamage);
  return std::nullopt;
}

std::optional<Record> Store::ReadRecord(const Digest& sha256, Runtime& runtime) const {
  if (std::optional<Record> saved = ReadSavedRecord(sha256)) return saved;
  if (!HasPack(sha256)) return std::nullopt;
  return Record::Rebuild(ReadManifest(sha256, runtime).files.front());
}

std::vector<Damage> Store::Verify(const Digest& sha256, const Runtime& runtime, Job& job) const try {
  const RuntimePtr own = runtime.StartIsolated(true);
  const pack::Pack pack = Open(sha256, *own);
  for (const ModelFile& shard : pack.shards) DropFromPageCache(shard.name);
  return tensormount::Verify({}, ProvenanceOf(pack), *own, job);
} catch (const Error& failure) {
  failure.RethrowUnless(kAbsentOrDamaged);
  return {{runtime.Explain(failure)}};
}

}  // namespace tensormount::store
