#include <fcntl.h>
#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "output/disk.h"
#include "store/find_stores.h"
#include "store/legacy_links.h"
#include "store/replace_link.h"
#include "store/restore.h"
#include "store/stored_file.h"

namespace tensormount::store {
namespace {

struct LinkToRestore {
  // Returns a key for grouping symlinks. If two files were hard links to one inode, the symlinks that replaced them
  // have equal keys.
  auto hard_link_set() const { return std::tuple(device, found.link.sha256, origin.hard_link_set); }
  bool had_hard_links() const { return !origin.hard_link_set.empty(); }

  FoundLink found;
  Store store;
  Origin origin;
  uint64_t size;
  dev_t device;
};
using HardLinkSet = std::tuple<dev_t, Digest, Path>;

LinkToRestore PlanLinkRestore(const FoundLink& found, const Store& given, Runtime& runtime) {
  const Store store = given.HasPack(found.link.sha256) ? given : Store(found.link.store);
  const std::optional<LinkRecord> record =
      store.HasPack(found.link.sha256) ? store.ReadRecord(found.link.sha256, runtime) : std::nullopt;
  if (!record) FailPackNotInStore(found);
  Origin origin = OriginOf(found, *record);
  // Root may be restoring for another user, so give the file to the pack's owner. Giving it to the symlink's owner
  // would be unsafe, because anyone can create a symlink to another user's private file.
  origin.owner = File(store.PackPath(found.link.sha256), O_PATH).Status().st_uid;
  return {found, store, origin, record->size, File(found.path.parent_path(), O_PATH).Status().st_dev};
}

// Throws unless every disk has room for its files. Returns the total number of bytes to write.
uint64_t RequireRoom(std::span<const LinkToRestore> planned) {
  std::map<dev_t, std::pair<Path, uint64_t>> needs;
  std::set<HardLinkSet> sets;
  uint64_t total = 0;
  for (const LinkToRestore& one : planned) {
    if (one.had_hard_links() && !sets.insert(one.hard_link_set()).second) continue;
    auto& need = needs.try_emplace(one.device, one.found.path.parent_path(), 0).first->second;
    need.second += DiskUsageFor(one.size);
    total += one.size;
  }
  for (const auto& [device, need] : needs) {
    const auto& [folder, bytes] = need;
    if (const uint64_t free = disk::FreeBytes(folder); free < bytes) {
      throw Error(
          kTemporary, folder.native(),
          fmt::format("restoring needs {} on this disk, which has {} free", HumanSize(bytes), HumanSize(free)),
          {"free some space, or restore a few files at a time and give their hashes to ", Term::kStorePruneCommand});
    }
  }
  return total;
}

void WritePlain(const LinkToRestore& one, Runtime& runtime, Job& job) {
  const Link& link = one.found.link;
  const SourcePtr content = std::make_shared<StoredFiles>(one.store, runtime)->Get(link.sha256, one.size);
  PutFile(one.found.path, link, one.origin,
          [&](const File& file) { WriteAndCompare(*content, link.sha256, file, job); });
}

}  // namespace

void RestoreLinks(const Found& found, const Path& named_store, RestoreReport& report, Runtime& runtime, Job& job) {
  const Store store = NamedStore(named_store).empty() ? DefaultStore() : Store(NamedStore(named_store));
  std::vector<LinkToRestore> planned;
  for (const FoundLink& link : found.links) {
    report.Attempt(link.shown, [&] { planned.push_back(PlanLinkRestore(link, store, runtime)); });
  }
  job.total_bytes += RequireRoom(planned);
  std::map<HardLinkSet, Path> written;
  for (const LinkToRestore& one : planned) {
    report.Attempt(one.found.shown, [&] {
      const auto first = one.had_hard_links() ? written.find(one.hard_link_set()) : written.end();
      if (first == written.end() || !PutHardLink(one.found.path, one.found.link, first->second)) {
        WritePlain(one, runtime, job);
      }
      if (one.had_hard_links()) written.try_emplace(one.hard_link_set(), one.found.path);
      report.restored.push_back({one.found.shown, one.found.link.sha256, one.size});
    });
  }
}

}  // namespace tensormount::store
