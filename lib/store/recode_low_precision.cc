#include "store/recode_low_precision.h"

#include <fmt/core.h>

#include "base/text.h"
#include "output/disk.h"
#include "store/pack_index.h"
#include "store/recoder.h"

namespace tensormount::store {
namespace {

// Returns false if a pack is missing or unreadable. Such a pack may depend on any other, and assume that the other's
// delta chain depth does not grow.
bool AreAllBasesKnown(const Inventory& inventory) {
  return std::ranges::all_of(inventory, [&](const auto& entry) {
    const Item& item = entry.second;
    return item.has_pack && !item.failure &&
           std::ranges::all_of(item.bases, [&](const Digest& base) { return inventory.contains(base); });
  });
}

// A low-precision file and all the files that depend on it, directly or not. Predicting the file from a
// higher-precision one deepens the delta chains of its chunks, so its dependents have to be recoded before it is.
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

  // True if recoding is estimated to make the group at least a tenth smaller, and the disk has room for the new packs.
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

  // Returns the number of bytes freed. Every pack stays readable after each step, so this may be interrupted.
  int64_t Recode(const Store& store, Runtime& runtime, Job& job) const {
    Recoder recoder(store, runtime, job);
    for (const Item* item : outside_) recoder.OfferAsBase(item->sha256);
    int64_t freed = 0;
    const auto recode = [&](const Item& item, bool keeps_chain_depth) {
      freed -= recoder.Recode(item, keeps_chain_depth);
      disk::Sync(store.packs());  // The new pack must be on the disk before its former bases are recoded.
      store.UnmarkForRecoding(item.sha256);
      PackIndex::Append(store, IndexedPack::Of(item.sha256, store, *runtime.StartIsolated(true)));
      if (item.bits >= others_.front()->bits) recoder.OfferAsBase(item.sha256);
    };
    for (const Item* item : higher_precision_) {
      recode(*item, !item->dependents.empty());
      // Its chain depth may grow only when it is recoded with its own dependents, so mark it for a later round.
      if (!item->dependents.empty()) store.MarkForRecoding(item->sha256);
    }
    std::for_each(others_.rbegin(), others_.rend(), [&](const Item* item) { recode(*item, false); });
    return freed;
  }

 private:
  // In all three lists, bases come before their dependents.

  // The dependents that have a higher precision. They only share some tensors with the low-precision file, and will
  // become its bases.
  std::vector<const Item*> higher_precision_;
  std::vector<const Item*> others_;  // The low-precision file, and its other dependents.
  // The files outside the group that are still in use, which are candidate bases.
  std::vector<const Item*> outside_;
};

// Always unmarks at least one file, so the caller's loop ends.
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
