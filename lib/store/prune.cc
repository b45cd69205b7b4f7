#include "store/prune.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/wording.h"
#include "output/disk.h"
#include "store/pack_index.h"
#include "store/recoder.h"

namespace tensormount::store {
namespace {

// Returns the connected component of `first` in the graph of dependencies between packs. Skips the packs in `seen`, and
// adds the returned packs to `seen`.
std::vector<const Item*> FamilyOf(const Item& first, const Inventory& inventory, std::set<Digest>& seen) {
  std::vector<const Item*> family;
  if (seen.insert(first.sha256).second) family.push_back(&first);
  for (size_t index = 0; index < family.size(); ++index) {
    for (const std::vector<Digest>* relatives : {&family[index]->bases, &family[index]->dependents}) {
      for (const Digest& relative : *relatives) {
        if (inventory.contains(relative) && seen.insert(relative).second) family.push_back(&inventory.at(relative));
      }
    }
  }
  return family;
}

// Estimates whether deleting the `unwanted` packs in `family` frees enough space to be worth the work. `family` is a
// group of packs that are connected by dependencies. The work is to recompress every remaining pack that has an
// unwanted delta base. The estimate assumes that the largest recompressed file becomes the new delta base, and that its
// pack grows to about the size of the largest unwanted pack.
bool IsRecodingWorthwhile(std::span<const Item* const> family, const std::set<Digest>& unwanted) {
  constexpr uint64_t kMaxWorkPerByteFreed = 10;
  uint64_t stored = 0;  // The size of all the family's packs.
  uint64_t plain = 0;   // The uncompressed size of the files that stay.
  uint64_t freed = 0;
  uint64_t work = 0;     // The uncompressed size of the files that would be recompressed.
  uint64_t largest = 0;  // The size of the largest unwanted pack.
  const Item* successor = nullptr;
  for (const Item* item : family) {
    stored += item->stored_bytes;
    if (unwanted.contains(item->sha256)) {
      freed += item->stored_bytes;
      largest = std::max(largest, item->stored_bytes);
      continue;
    }
    plain += std::max(item->plain_bytes, item->size);
    if (std::ranges::none_of(item->bases, [&](const Digest& base) { return unwanted.contains(base); })) continue;
    work += item->size;
    if (successor == nullptr ||
        std::pair(item->size, successor->stored_bytes) > std::pair(successor->size, item->stored_bytes))
      successor = item;
  }
  if (successor != nullptr) {
    const uint64_t grown = std::min(largest, successor->size);
    freed -= grown - std::min(grown, successor->stored_bytes);
  }
  return stored > plain || freed * kMaxWorkPerByteFreed >= work;
}

// Returns the direct and indirect delta bases of all the packs that are not in `unwanted`.
std::set<Digest> NeededBases(const std::set<Digest>& unwanted, std::span<const Item* const> bases_first) {
  std::set<Digest> needed;
  std::for_each(bases_first.rbegin(), bases_first.rend(), [&](const Item* item) {
    if (!unwanted.contains(item->sha256) || needed.contains(item->sha256))
      needed.insert(item->bases.begin(), item->bases.end());
  });
  return needed;
}

// Throws if a required pack is missing. A pack is required if it is in use or in `needed`. The user may yet restore the
// missing pack from a backup. We cannot tell which delta bases it will then need, so no pack is safe to delete.
void RequireNoLostPack(std::set<Digest> needed, const Inventory& inventory, const Store& store) {
  for (const auto& [sha256, item] : inventory) {
    if (item.is_in_use()) needed.insert(sha256);
  }
  for (const Digest& sha256 : needed) {
    if (inventory.contains(sha256) && inventory.at(sha256).has_pack) continue;
    throw Error(kAbsent, store.PackPath(sha256).native(),
                "this pack is missing, and may depend on the packs that would be removed",
                {"copy it from a backup, or delete the files that ", Term::kStoreCheckCommand, " names"});
  }
}

// Takes a pack out of `unwanted` if other packs depend on it and recompressing them is not worth the work yet. The
// packs that remain in `unwanted` are to be deleted now.
void KeepBasesNotWorthRemoving(std::set<Digest>& unwanted, const std::set<Digest>& needed,
                               std::span<const Item* const> bases_first, const Inventory& inventory) {
  std::set<Digest> seen;
  for (const Item* first : bases_first) {
    std::vector<const Item*> family = FamilyOf(*first, inventory, seen);
    std::erase_if(family,
                  [&](const Item* item) { return unwanted.contains(item->sha256) && !needed.contains(item->sha256); });
    if (IsRecodingWorthwhile(family, unwanted)) continue;
    for (const Item* item : family) unwanted.erase(item->sha256);
  }
}

// Deletes the unwanted packs, after recompressing any other packs that depend on them.
class Pruner {
 public:
  Pruner(const std::set<Digest>& unwanted, std::span<const Item* const> bases_first, const Store& store,
         Runtime& runtime)
      : unwanted_(unwanted), store_(store), runtime_(runtime), order_(bases_first) {}

  PruneReport Run(Job& job) && {
    for (const Item* item : order_) {
      // If a pack that stays cannot be read, it might depend on any other pack, so no pack is safe to delete.
      if (item->failure && !IsUnwanted(item->sha256)) std::rethrow_exception(item->failure);
    }
    // Sync packs/ before deleting anything. A killed command may have replaced a pack without syncing. A power cut
    // could then bring back the old version of that pack after its delta base has been deleted.
    disk::Sync(store_.packs());
    RemoveUnneeded();  // Delete what can be deleted already, to make room for recompressing.
    Recoder recoder(store_, runtime_, job);
    const auto needs_recoding = [&](const Item* item) {
      return !IsUnwanted(item->sha256) &&
             std::ranges::any_of(item->bases, [&](const Digest& base) { return IsUnwanted(base); });
    };
    auto left = std::ranges::count_if(order_, needs_recoding);
    for (auto item = order_.begin(); left > 0; ++item) {
      if (needs_recoding(*item)) {
        report_.freed_bytes -= recoder.Recode(**item, !(*item)->dependents.empty());
        recoder.MarkLowerPrecisionForms((*item)->sha256);
        report_.recoded.push_back(**item);
        detached_.insert((*item)->sha256);
        --left;
      }
      if (!IsUnwanted((*item)->sha256)) recoder.OfferAsBase((*item)->sha256);
    }
    RemoveUnneeded();
    return std::move(report_);
  }

 private:
  bool IsUnwanted(const Digest& sha256) const { return unwanted_.contains(sha256); }

  // Deletes the unwanted packs that no other pack depends on any more. A pack is deleted before the packs that it
  // depends on, so that every remaining pack is readable if the process is killed.
  void RemoveUnneeded() {
    const auto is_detached = [&](const Digest& sha256) { return detached_.contains(sha256); };
    std::for_each(order_.rbegin(), order_.rend(), [&](const Item* item) {
      if (IsUnwanted(item->sha256) && !is_detached(item->sha256) && std::ranges::all_of(item->dependents, is_detached))
        Remove(*item);
    });
  }

  void Remove(const Item& item) {
    store_.Remove(item.sha256);
    detached_.insert(item.sha256);
    report_.removed.push_back(item);
    report_.freed_bytes += static_cast<int64_t>(item.stored_bytes);
  }

  const std::set<Digest>& unwanted_;
  const Store& store_;
  Runtime& runtime_;
  const std::span<const Item* const> order_;  // Each pack comes after the packs that it depends on.
  // Packs that have been removed or recompressed, and so no longer depend on an unwanted pack.
  std::set<Digest> detached_;
  PruneReport report_;
};

PruneReport RemoveUnwanted(const Store& store, Recoding recoding, Runtime& runtime, Job& job) {
  ShrunkFileList shrunk_files = ShrunkFileList::Of(store);
  shrunk_files.RequireAllKnown();
  std::set<Digest> unwanted = store.ListUnlinked();
  for (const auto& [held, shrunk] : shrunk_files.files) unwanted.erase(shrunk.sha256);
  if (unwanted.empty()) return {};
  // Sync the deletions of shrunk files before deleting their packs. Without that, a power cut could bring back a shrunk
  // file whose pack is gone.
  for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
    if (LinkStatus(folder.held())) disk::Sync(folder.held());
  }
  Inventory inventory = TakeInventory(store, shrunk_files, runtime);
  AddNames(inventory, shrunk_files, store);
  shrunk_files.RequireAllKnown();
  const std::vector<const Item*> bases_first = BasesFirst(inventory);
  const std::set<Digest> needed = NeededBases(unwanted, bases_first);
  RequireNoLostPack(needed, inventory, store);
  for (const Digest& sha256 : unwanted) {
    // If the pack is already gone, only its marker file in the store's unlinked/ directory is left to delete.
    if (!inventory.contains(sha256)) store.Remove(sha256);
  }
  if (recoding == Recoding::kWhereWorthwhile) KeepBasesNotWorthRemoving(unwanted, needed, bases_first, inventory);
  return Pruner(unwanted, bases_first, store, runtime).Run(job);
}

}  // namespace

PruneReport Prune(const Store& store, Recoding recoding, Runtime& runtime, Job& job) {
  PruneReport report = RemoveUnwanted(store, recoding, runtime, job);
  if (!report.removed.empty()) PackIndex(store).Save();
  return report;
}

void DropLinks(const std::set<Digest>& unlinked, const Store& store, Runtime& runtime) {
  const File lock = store.Lock(runtime);
  std::vector<Item> items;
  for (const Digest& sha256 : unlinked) {
    const Item& item = items.emplace_back(Describe(sha256, store, runtime));
    if (item.links.empty() || !item.has_pack) continue;
    throw Error(kRefused, item.links.front().native(), "this symlink still points to a file that would be removed",
                "first shrink its folder, or restore or delete the symlink");
  }
  for (const Item& item : items) {
    for (const Path& link : item.unreferenced_links) disk::RemoveFile(link);
    // Sync the directories that the symlinks were in. If `restore` has just replaced a symlink with a file, a power cut
    // could otherwise bring the symlink back after its pack has been deleted.
    for (const Path& origin : item.origins) {
      if (access(origin.parent_path().c_str(), R_OK) == 0) File(origin.parent_path(), O_RDONLY).Sync();
    }
    store.MarkUnlinked(item.sha256);
  }
}

}  // namespace tensormount::store
