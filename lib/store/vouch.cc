#include "store/vouch.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/kernel.h"
#include "base/wording.h"
#include "output/disk.h"

namespace tensormount::store {
namespace {

// Some of it may have been put there by a command that was killed, or by a copy a moment ago.
void SyncFamily(const Store& store, const Digest& sha256, const Runtime& runtime) {
  const RuntimePtr own = runtime.StartIsolated(true);
  for (const auto family = store.Open(sha256, *own).family; const auto& member : family->members()) {
    for (const ModelFile& shard : member->shards().files()) File(shard.name, O_RDONLY).Sync();
  }
  for (Path folder = store.packs(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (access(folder.c_str(), R_OK | W_OK) != 0 && (errno == EACCES || errno == EROFS))
      break;  // It is not of our making.
    File(folder, O_RDONLY).Sync();
  }
}

// Directly, since the page cache may remember an earlier pack of the same file.
File OpenServed(const Link& link, uint64_t size) try {
  File file(link.target(), O_RDONLY | O_DIRECT);
  if (file.FilesystemType() != kernel::kFuseMagic) throw SystemError(file.name(), "open it", ENOENT);
  if (static_cast<uint64_t>(file.Status().st_size) == size) return file;
  throw Error(kCorrupt, file.name(), "the mount shows it with the wrong size", {"run ", Term::kStoreCheckCommand});
} catch (const Error& failure) {
  failure.RethrowUnless({kAbsent, kTemporary});
  throw Error(kTemporary, link.target().native(), "the store's mount does not serve it",
              {"run ", Term::kStoreMountCommand, ", and try again"});
}

}  // namespace

Digest Sha256Of(const File& file, Job& job) {
  const Buffer buffer(kMiB);
  Sha256 hash;
  for (uint64_t offset = 0, count = 1; count > 0; offset += count) {
    if (job.read.stop.stop_requested()) throw Cancelled();
    count = file.ReadSome(offset, buffer.span());
    hash.Add(buffer.span().first(count));
    job.done_bytes += count;
  }
  return hash.Finish();
}

void Vouch(const Store& store, const Link& link, uint64_t size, const Runtime& runtime, Job& job) {
  SyncFamily(store, link.sha256, runtime);
  const File file = OpenServed(link, size);
  if (Sha256Of(file, job) != link.sha256) {
    throw Error(kCorrupt, file.name(), "it does not read back through the mount as it was packed",
                "check the disk and the memory");
  }
}

void RequireServed(const Link& link, uint64_t size) { OpenServed(link, size); }

}  // namespace tensormount::store
