#include <fcntl.h>
#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "output/disk.h"
#include "store/links.h"
#include "store/restore.h"
#include "store/stored_file.h"
#include "store/stores.h"
#include "store/swap.h"

namespace tensormount::store {
namespace {

struct Return {
  // Equal for those that were one file.
  auto hard_link_set() const { return std::tuple(device, found.link.sha256, origin.hard_link_set); }
  bool had_hard_links() const { return !origin.hard_link_set.empty(); }

  FoundLink found;
  Store store;
  Origin origin;
  uint64_t size;
  dev_t device;
};
using HardLinkSet = std::tuple<dev_t, Digest, Path>;

Return PlanReturn(const FoundLink& found, const Store& given, Runtime& runtime) {
  const Store store = given.HasPack(found.link.sha256) ? given : Store(found.link.store);
  const std::optional<Record> record =
      store.HasPack(found.link.sha256) ? store.ReadRecord(found.link.sha256, runtime) : std::nullopt;
  if (!record) FailLost(found);
  Origin origin = OriginOf(found, *record);
  // Root may be restoring for a user. The link's owner would not do, since anyone can make a link to a private file.
  origin.owner = File(store.PackPath(found.link.sha256), O_PATH).Status().st_uid;
  return {found, store, origin, record->size, File(found.path.parent_path(), O_PATH).Status().st_dev};
}

// Returns how many bytes there are to write.
uint64_t RequireRoom(std::span<const Return> returns) {
  std::map<dev_t, std::pair<Path, uint64_t>> needs;
  std::set<HardLinkSet> sets;
  uint64_t total = 0;
  for (const Return& one : returns) {
    if (one.had_hard_links() && !sets.insert(one.hard_link_set()).second) continue;
    needs.try_emplace(one.device, one.found.path.parent_path(), 0).first->second.second += OnDisk(one.size);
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

void WritePlain(const Return& one, Runtime& runtime, Job& job) {
  const Link& link = one.found.link;
  const SourcePtr content = std::make_shared<StoredFiles>(one.store, runtime)->Get(link.sha256, one.size);
  PutFile(one.found.path, link, one.origin,
          [&](const File& file) { WriteAndCompare(*content, link.sha256, file, job); });
}

}  // namespace

void RestoreLinks(const Found& found, const Path& named_store, RestoreReport& report, Runtime& runtime, Job& job) {
  const Store store = NamedStore(named_store).empty() ? UsualStore() : Store(NamedStore(named_store));
  std::vector<Return> returns;
  for (const FoundLink& link : found.links) {
    report.Attempt(link.shown, [&] { returns.push_back(PlanReturn(link, store, runtime)); });
  }
  job.total_bytes += RequireRoom(returns);
  std::map<HardLinkSet, Path> written;
  for (const Return& one : returns) {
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
