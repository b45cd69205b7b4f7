#include "store/inventory.h"

#include "base/text.h"
#include "open/published.h"
#include "output/disk.h"
#include "pack/write/sketched_file.h"

namespace tensormount::store {
namespace {

// Finds the blobs in a Hugging Face cache that no snapshot refers to. Earlier tensormount releases replaced blobs with
// symlinks into the store, and huggingface_hub may leave such a symlink behind when it deletes a model.
class HubBlobs {
 public:
  bool IsUnreferenced(const Path& link) {
    const std::optional<Path> cache = HubCacheOf(link);
    if (!cache || (link.parent_path().filename() != "blobs" && link.parent_path().parent_path() != *cache / "blobs")) {
      return false;
    }
    if (!in_use_.contains(*cache)) in_use_[*cache] = ReachedFromSnapshots(*cache);
    return !in_use_[*cache].contains(link);
  }

 private:
  static std::set<Path> ReachedFromSnapshots(const Path& cache) {
    std::set<Path> reached;
    for (const std::string& repository : NamesIn(cache, cache)) {
      const Path snapshots = cache / repository / "snapshots";
      if (!LinkStatus(snapshots)) continue;
      disk::Walk(snapshots, [&](const Path& relative, const struct stat&) {
        reached.insert(LastStep(snapshots / relative));
        return true;
      });
    }
    return reached;
  }

  std::map<Path, std::set<Path>> in_use_;
};

// Adds one of the file's recorded paths, `origin`, to `item`. Also checks whether that path is still a symlink to the
// stored file. `counted` tracks which copies of the file are already included in `item.plain_bytes`, so that hard links
// to one copy count only once.
void AddOrigin(const Origin& origin, Item& item, std::set<Path>& counted, HubBlobs& blobs) {
  if (origin.path.empty() || std::ranges::count(item.origins, origin.path) > 0) return;
  item.origins.push_back(origin.path);
  const Path& label = origin.alias.empty() ? origin.path : origin.alias;
  if (item.origins.size() == 1) item.label = label;
  try {
    // Match the symlink by hash alone. It may point into a different store, because our store may be a copy.
    const std::optional<Link> link = Link::At(origin.path);
    if (link && link->sha256 == item.sha256) {
      if (blobs.IsUnreferenced(origin.path)) {
        item.unreferenced_links.push_back(origin.path);
        return;
      }
      if (item.links.empty()) item.label = label;
      item.links.push_back(origin.path);
    } else if (origin.IsDiskUnmounted()) {
      item.unreachable_links.push_back(origin.path);
    } else {
      return;
    }
  } catch (const Error& failure) {
    failure.RethrowUnless(kSystemFailure);
    item.unreachable_links.push_back(origin.path);
  }
  if (counted.insert(origin.hard_link_set.empty() ? origin.path : origin.hard_link_set).second)
    item.plain_bytes += item.size;
}

Item Describe(const Digest& sha256, const Store& store, Runtime& runtime, HubBlobs& blobs) {
  Item item{.sha256 = sha256,
            .stored_bytes = store.DiskBytes(sha256),
            .label = Hex(sha256),
            .has_pack = store.HasPack(sha256)};
  std::optional<LinkRecord> record = store.ReadSavedRecord(sha256);
  try {
    if (item.has_pack) {
      const pack::Manifest manifest = store.ReadManifest(sha256, runtime);
      for (const pack::Manifest::BaseFile& base : manifest.base_files) item.bases.push_back(base.sha256);
      item.bits = pack::MeanBitsOf(manifest.files.front().landmarks);
      if (!record) record = LinkRecord::Rebuild(manifest.files.front());
    }
  } catch (const Error& failure) {
    failure.RethrowUnless(kAbsentOrDamaged);
    item.failure = std::current_exception();
  }
  if (!record) return item;
  item.size = record->size;
  // The mark says that no symlink from an earlier release needs this pack, so there are no symlinks to look for.
  if (record->is_rebuilt && store.IsMarkedUnlinked(sha256)) {
    if (const Path& first = record->origins.front().path; !first.empty()) {
      item.origins.push_back(first);
      item.label = first;
    }
    return item;
  }
  item.is_rebuilt = record->is_rebuilt;
  std::set<Path> counted;
  for (const Origin& origin : record->origins) AddOrigin(origin, item, counted, blobs);
  return item;
}

// Call this for an item's bases before calling it for the item, because it reads their `lost_base`.
std::optional<Digest> LostBaseOf(const Item& item, const Inventory& inventory) {
  for (const Digest& base : item.bases) {
    const auto found = inventory.find(base);
    if (found == inventory.end() || !found->second.has_pack) return base;
    if (found->second.lost_base) return found->second.lost_base;
  }
  return std::nullopt;
}

}  // namespace

Item Describe(const Digest& sha256, const Store& store, Runtime& runtime) {
  HubBlobs blobs;
  return Describe(sha256, store, runtime, blobs);
}

ShrunkFileList ShrunkFileList::Of(const Store& store) {
  ShrunkFileList shrunk_files;
  std::set<Path> seen;
  // Rescan until no new shrunk file appears. A daemon may move a file to a new key (its name in held/) during a scan,
  // and a single scan could then miss both the old key and the new key.
  for (size_t seen_before = kMaxSize; seen_before != seen.size();) {
    seen_before = seen.size();
    for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
      for (const HeldFile& held : folder.ListHeld()) {
        try {
          if (seen.insert(held.record()).second) shrunk_files.files.push_back({held, held.ReadRecord()});
        } catch (const Error& failure) {
          const bool is_plain_or_gone = failure.Is(kAbsent) && !LinkStatus(held.empty_inode());
          if (!is_plain_or_gone) shrunk_files.failures.push_back({held.record(), std::current_exception()});
          // A file with a placeholder symlink but no metadata may be in the middle of being shrunk. Remove it from
          // `seen`, so that the next scan, if there is one, reads it again.
          if (is_plain_or_gone && LinkStatus(held.link())) seen.erase(held.record());
        }
      }
    }
  }
  return shrunk_files;
}

void ShrunkFileList::RequireAllKnown() const {
  if (!failures.empty()) std::rethrow_exception(failures.front().cause);
}

void AddNames(Inventory& inventory, ShrunkFileList& shrunk_files, const Store& store) {
  std::map<Path, Digest> hashes;
  for (const auto& [held, shrunk] : shrunk_files.files) hashes[held.record()] = shrunk.sha256;
  for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
    if (!folder.IsInUse()) continue;
    const Path point = folder.ReadSettings().path;
    const HeldNames found = folder.FindHeldNames();
    for (const HeldFile& held : folder.ListHeld()) {
      if (found.by_key.contains(held.key()) || LinkStatus(held.link()) || !LinkStatus(held.empty_inode())) continue;
      const Error lost(kCorrupt, point.native(),
                       "a shrunk file has lost its name, as happens when a store is copied without its symlinks",
                       "copy the store with `cp -a` or `rsync -a`; mounting this copy gives the file a new name");
      shrunk_files.failures.push_back({point, std::make_exception_ptr(lost)});
    }
    for (const auto& [key, names] : found.by_key) {
      const HeldFile held(folder.folder(), key);
      for (const Path& name : names) {
        const Path shown = point / name.lexically_relative(folder.tree());
        if (const auto known = hashes.find(held.record()); known != hashes.end()) {
          Item& item = inventory.at(known->second);
          item.files.push_back(shown);
          item.label = item.files.front();
        }
        try {
          if (hashes.contains(held.record()) && LinkStatus(held.empty_inode())) continue;
          held.Read();
        } catch (const Error&) {
          // The file changed during the scan.
          if (LinkStatus(held.plain_inode()) || HeldFile::KeyAt(name) != key) continue;
          std::erase_if(shrunk_files.failures, [&](const Failure& one) { return one.path == held.record(); });
          shrunk_files.failures.push_back({shown, std::current_exception()});
        }
      }
    }
  }
}

Inventory TakeInventory(const Store& store, const ShrunkFileList& shrunk_files, Runtime& runtime) {
  Inventory inventory;
  HubBlobs blobs;
  const std::set<Digest> unlinked = store.ListUnlinked();
  for (const Digest& sha256 : store.List()) {
    inventory[sha256] = Describe(sha256, store, runtime, blobs);
    Item& item = inventory[sha256];
    item.may_have_links = !unlinked.contains(sha256);
  }
  for (const auto& [held, shrunk] : shrunk_files.files) {
    Item& item =
        inventory.try_emplace(shrunk.sha256, Item{.sha256 = shrunk.sha256, .label = Hex(shrunk.sha256)}).first->second;
    item.size = shrunk.size;
    item.plain_bytes += shrunk.size;
    ++item.shrunk_file_count;
  }
  for (const auto& [sha256, item] : inventory) {
    for (const Digest& base : item.bases) {
      if (const auto found = inventory.find(base); found != inventory.end()) found->second.dependents.push_back(sha256);
    }
  }
  for (const Item* item : BasesFirst(inventory)) inventory.at(item->sha256).lost_base = LostBaseOf(*item, inventory);
  return inventory;
}

std::vector<const Item*> BasesFirst(const Inventory& inventory) {
  std::vector<const Item*> ordered;
  std::map<Digest, size_t> waiting_for;
  for (const auto& [sha256, item] : inventory) {
    for (const Digest& dependent : item.dependents) ++waiting_for[dependent];
  }
  for (const auto& [sha256, item] : inventory) {
    if (!waiting_for.contains(sha256)) ordered.push_back(&item);
  }
  for (size_t start = 0; start < ordered.size();) {
    const size_t end = ordered.size();
    std::ranges::sort(std::span(ordered).subspan(start), NaturalLess,
                      [](const Item* item) { return item->label.native(); });
    std::ranges::stable_sort(std::span(ordered).subspan(start), std::greater(), &Item::bits);
    for (size_t index = start; index < end; ++index) {
      for (const Digest& dependent : ordered[index]->dependents) {
        if (--waiting_for[dependent] == 0) ordered.push_back(&inventory.at(dependent));
      }
    }
    start = end;
  }
  // Any pack that has not been ordered yet is in a dependency cycle, or depends on a pack in a cycle. Only packs that
  // were copied in from elsewhere can form a cycle.
  for (const auto& [sha256, count] : waiting_for) {
    if (count > 0) ordered.push_back(&inventory.at(sha256));
  }
  return ordered;
}

}  // namespace tensormount::store
