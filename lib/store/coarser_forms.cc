#include "store/coarser_forms.h"

#include <fmt/core.h>

#include "base/text.h"
#include "output/disk.h"
#include "store/pack_index.h"
#include "store/recoder.h"

namespace tensormount::store {
namespace {

// A pack that is missing or does not open may rest on anything, and count on what that costs.
bool AreAllBasesKnown(const Inventory& inventory) {
  return std::ranges::all_of(inventory, [&](const auto& entry) {
    const Item& item = entry.second;
    return item.has_pack && !item.failure &&
           std::ranges::all_of(item.bases, [&](const Digest& base) { return inventory.contains(base); });
  });
}

// A predicted chunk costs more than one that stands alone, so all that rests on a file has to be recoded before it.
class Group {
 public:
  Group(const Item& coarse, const Inventory& inventory) {
    std::set<Digest> resting = {coarse.sha256};
    for (const Item* item : BasesFirst(inventory)) {
      if (resting.contains(item->sha256)) {
        resting.insert(item->dependents.begin(), item->dependents.end());
        (item->bits > coarse.bits ? finer_ : others_).push_back(item);
      } else if (item->is_wanted() || item->may_have_links) {
        outside_.push_back(item);
      }
    }
  }

  size_t size() const { return finer_.size() + others_.size(); }

  // It must come to take a tenth less.
  bool DoesRecodingPay(const Store& store, Runtime& runtime, Job& job) const {
    uint64_t budget = 0;
    for (const auto* part : {&finer_, &others_}) {
      for (const Item* item : *part) budget += item->stored_bytes / 10 * 9;
    }
    Recoder recoder(store, runtime, job);
    for (const Item* item : outside_) recoder.OfferAsBase(item->sha256);
    uint64_t after = 0;
    for (const auto* part : {&finer_, &others_}) {
      for (const Item* item : *part) {
        if ((after += recoder.Estimate(*item)) > budget) return false;
        if (part == &finer_) recoder.OfferAsBase(item->sha256);
      }
    }
    return after <= disk::FreeBytes(store.packs());
  }

  // Returns the bytes that it has freed. Every pack opens after each step.
  int64_t Recode(const Store& store, Runtime& runtime, Job& job) const {
    Recoder recoder(store, runtime, job);
    for (const Item* item : outside_) recoder.OfferAsBase(item->sha256);
    int64_t freed = 0;
    const auto recode = [&](const Item& item, bool keeps_costs) {
      freed -= recoder.Recode(item, keeps_costs);
      disk::Sync(store.packs());  // Before what it rested on changes.
      store.UnmarkForRecoding(item.sha256);
      PackIndex::Append(store, IndexedPack::Of(item.sha256, store, *runtime.StartIsolated(true)));
      if (item.bits >= others_.front()->bits) recoder.OfferAsBase(item.sha256);
    };
    for (const Item* item : finer_) {
      recode(*item, !item->dependents.empty());
      if (!item->dependents.empty()) store.MarkForRecoding(item->sha256);  // Only its own group can let it cost more.
    }
    for (auto item = others_.rbegin(); item != others_.rend(); ++item) recode(**item, false);
    return freed;
  }

 private:
  // Each has its bases first.
  std::vector<const Item*> finer_;   // They only share some tensors with the coarse file, and are to become its bases.
  std::vector<const Item*> others_;  // The coarse file, and the rest that rest on it.
  std::vector<const Item*> outside_;
};

// Takes the mark off one file at least.
int64_t RecodeOneGroup(const std::set<Digest>& marked, const Store& store, Runtime& runtime, Job& job) {
  const Needs needs = Needs::Of(store);
  const Inventory inventory = TakeInventory(store, needs, runtime);
  const std::vector<const Item*> order = BasesFirst(inventory);
  const auto first = std::ranges::find_if(order, [&](const Item* item) { return marked.contains(item->sha256); });
  if (first == order.end() || !needs.failures.empty() || !AreAllBasesKnown(inventory)) {
    for (const Digest& sha256 : marked) store.UnmarkForRecoding(sha256);
    return 0;
  }
  int64_t freed = 0;
  try {
    if (const Group group(**first, inventory); group.DoesRecodingPay(store, runtime, job)) {
      freed = group.Recode(store, runtime, job);
      runtime.Note(fmt::format("recoded {} against a finer form of the same weights, which freed {}",
                               Counted(group.size(), "file"), HumanSize(std::max<int64_t>(freed, 0))));
    }
  } catch (const Error& failure) {
    failure.RethrowUnless({kFaultOfFile, kTemporary});
    runtime.Warn("a file could not be recoded against its finer form: " + runtime.Explain(failure));
  }
  store.UnmarkForRecoding((*first)->sha256);
  return freed;
}

}  // namespace

int64_t RecodeCoarserForms(const Store& store, Runtime& runtime, Job& job) {
  int64_t freed = 0;
  for (std::set<Digest> marked = store.ListForRecoding(); !marked.empty(); marked = store.ListForRecoding())
    freed += RecodeOneGroup(marked, store, runtime, job);
  return freed;
}

}  // namespace tensormount::store
