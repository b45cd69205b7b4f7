#include "store/recode_low_precision.h"

#include <fmt/core.h>

#include "base/text.h"
#include "output/disk.h"
#include "store/pack_index.h"
#include "store/recoder.h"

namespace tensormount::store {
namespace {

// Returns false if any pack is missing or unreadable, because we then cannot tell which packs it depends on.
// Recompressing is unsafe without that knowledge. It can lengthen a file's delta chains, which could push an unknown
// dependent pack over the format's limit on chain depth and make that pack unreadable.
bool AreAllBasesKnown(const Inventory& inventory) {
  return std::ranges::all_of(inventory, [&](const auto& entry) {
    const Item& item = entry.second;
    return item.has_pack && !item.failure &&
           std::ranges::all_of(item.bases, [&](const Digest& base) { return inventory.contains(base); });
  });
}

// A low-precision file and all the files that depend on it, directly or indirectly. Storing the low-precision file as
// differences from a higher-precision file lengthens its delta chains. That could push the dependent files over the
// format's limit on chain depth, so they have to be recompressed first.
class Group {
 public:
  Group(const Item& low_precision, const Inventory& inventory) {
    std::set<Digest> members = {low_precision.sha256};
    for (const Item* item : BasesFirst(inventory)) {
      if (members.contains(item->sha256)) {
        members.insert(item->dependents.begin(), item->dependents.end());
        if (item->bits > low_precision.bits) {
          higher_precision_.push_back(item);
        } else {
          others_.push_back(item);
        }
      } else if (item->is_in_use() || item->may_have_links) {
        outside_.push_back(item);
      }
    }
  }

  size_t size() const { return higher_precision_.size() + others_.size(); }

  // True if recompressing is estimated to make the group at least 10% smaller, and the disk has room for the new packs.
  bool IsRecodingWorthwhile(const Store& store, Runtime& runtime, Job& job) const {
    uint64_t budget = 0;
    for (const auto* part : {&higher_precision_, &others_}) {
      for (const Item* item : *part) budget += item->stored_bytes / 10 * 9;
    }
    Recoder recoder(store, runtime, job);
    for (const Item* item : outside_) recoder.OfferAsBase(item->sha256);
    uint64_t after = 0;
    for (const auto* part : {&higher_precision_, &others_}) {
      for (const Item* item : *part) {
        after += recoder.Estimate(*item);
        if (after > budget) return false;
        if (part == &higher_precision_) recoder.OfferAsBase(item->sha256);
      }
    }
    return after <= disk::FreeBytes(store.packs());
  }

  // Recompresses the group's files, and returns the number of bytes freed. Every pack stays readable after each step,
  // so the work may be interrupted.
  int64_t Recode(const Store& store, Runtime& runtime, Job& job) const {
    Recoder recoder(store, runtime, job);
    for (const Item* item : outside_) recoder.OfferAsBase(item->sha256);
    int64_t freed = 0;
    const auto recode = [&](const Item& item, bool keeps_chain_depth) {
      freed -= recoder.Recode(item, keeps_chain_depth);
      // Sync the new pack before recompressing its former delta bases. Otherwise a power cut could bring back the old
      // pack, which may be unreadable once those bases have changed.
      disk::Sync(store.packs());
      store.UnmarkForRecoding(item.sha256);
      PackIndex::Append(store, IndexedPack::Of(item.sha256, store, *runtime.StartIsolated(true)));
      if (item.bits >= others_.front()->bits) recoder.OfferAsBase(item.sha256);
    };
    for (const Item* item : higher_precision_) {
      recode(*item, !item->dependents.empty());
      // If other files depend on this file, `recode` had to keep its delta chains short, which may have cost space.
      // Mark the file for a later round, which recompresses the file and its dependents together.
      if (!item->dependents.empty()) store.MarkForRecoding(item->sha256);
    }
    std::for_each(others_.rbegin(), others_.rend(), [&](const Item* item) { recode(*item, false); });
    return freed;
  }

 private:
  // In all three lists below, each file comes after the files that it depends on.

  // The group's files that have a higher precision than the low-precision file. They depend on that file now, because
  // they share some of its tensors. Recompression reverses the dependency: the low-precision file is then stored as
  // differences from these files.
  std::vector<const Item*> higher_precision_;
  // The rest of the group: the low-precision file itself, and its dependents of the same or a lower precision.
  std::vector<const Item*> others_;
  // The files outside the group that are still in use. They may be chosen as delta bases.
  std::vector<const Item*> outside_;
};

// Recompresses one of the `marked` files and the files that depend on it, if that is worthwhile, and returns the bytes
// freed. It always clears at least one file's mark, so a loop that calls it until no marks remain will end.
int64_t RecodeOneGroup(const std::set<Digest>& marked, const Store& store, Runtime& runtime, Job& job) {
  const ShrunkFileList shrunk_files = ShrunkFileList::Of(store);
  const Inventory inventory = TakeInventory(store, shrunk_files, runtime);
  const std::vector<const Item*> order = BasesFirst(inventory);
  const auto first = std::ranges::find_if(order, [&](const Item* item) { return marked.contains(item->sha256); });
  if (first == order.end() || !shrunk_files.failures.empty() || !AreAllBasesKnown(inventory)) {
    for (const Digest& sha256 : marked) store.UnmarkForRecoding(sha256);
    return 0;
  }
  int64_t freed = 0;
  try {
    if (const Group group(**first, inventory); group.IsRecodingWorthwhile(store, runtime, job)) {
      freed = group.Recode(store, runtime, job);
      runtime.Note(fmt::format("recoded {} against a higher-precision copy of the same weights, which freed {}",
                               Counted(group.size(), "file"), HumanSize(std::max<int64_t>(freed, 0))));
    }
  } catch (const Error& failure) {
    failure.RethrowUnless({kProblemWithFile, kTemporary});
    runtime.Warn("a file could not be recoded against its higher-precision copy: " + runtime.Explain(failure));
  }
  store.UnmarkForRecoding((*first)->sha256);
  return freed;
}

}  // namespace

int64_t RecodeLowPrecisionFiles(const Store& store, Runtime& runtime, Job& job) {
  int64_t freed = 0;
  for (std::set<Digest> marked = store.ListForRecoding(); !marked.empty(); marked = store.ListForRecoding())
    freed += RecodeOneGroup(marked, store, runtime, job);
  return freed;
}

}  // namespace tensormount::store
