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

// The file and all that rest on it, directly or not, with the file last and each before its bases.
std::vector<const Item*> WithDependents(const Digest& sha256, const Inventory& inventory) {
  std::set<Digest> members = {sha256};
  std::vector<const Item*> group;
  for (const Item* item : BasesFirst(inventory)) {
    if (!members.contains(item->sha256)) continue;
    group.push_back(item);
    members.insert(item->dependents.begin(), item->dependents.end());
  }
  std::ranges::reverse(group);
  return group;
}

// The group must come to take a tenth less. Its last member is the one that gains, so that is asked first.
bool DoesRecodingGroupPay(std::span<const Item* const> group, Recoder& recoder, const Store& store) {
  uint64_t budget = 0;
  for (const Item* item : group) budget += item->stored_bytes / 10 * 9;
  uint64_t after = 0;
  for (auto item = group.rbegin(); item != group.rend() && after <= budget; ++item) after += recoder.Estimate(**item);
  return after <= budget && after <= disk::FreeBytes(store.packs());
}

// A predicted chunk costs more, so a file is recoded only once nothing rests on it any more.
void RecodeGroup(const Digest& sha256, const Store& store, Runtime& runtime, Job& job) {
  const Needs needs = Needs::Of(store);
  const Inventory inventory = TakeInventory(store, needs, runtime);
  if (!inventory.contains(sha256) || !needs.failures.empty() || !AreAllBasesKnown(inventory)) return;
  const std::vector<const Item*> group = WithDependents(sha256, inventory);
  Recoder recoder(store, runtime, job);
  for (const Item* item : BasesFirst(inventory)) {
    if (std::ranges::count(group, item) == 0 && (item->is_wanted() || item->may_have_links))
      recoder.OfferAsBase(item->sha256);
  }
  if (!DoesRecodingGroupPay(group, recoder, store)) return;
  int64_t freed = 0;
  for (const Item* item : group) {
    freed -= recoder.Recode(*item, false);
    disk::Sync(store.packs());  // Before what it rested on changes.
    store.UnmarkForRecoding(item->sha256);
    recoder.OfferAsBase(item->sha256);
    PackIndex::Append(store, IndexedPack::Of(item->sha256, store, *runtime.StartIsolated(true)));
  }
  runtime.Note(fmt::format("recoded {} against a finer form of the same weights, which freed {}",
                           Counted(group.size(), "file"), HumanSize(std::max<int64_t>(freed, 0))));
}

}  // namespace

void RecodeCoarserForms(const Store& store, Runtime& runtime, Job& job) {
  for (std::set<Digest> marked; !(marked = store.ListForRecoding()).empty();) {
    try {
      RecodeGroup(*marked.begin(), store, runtime, job);
    } catch (const Error& failure) {
      failure.RethrowUnless({kFaultOfFile, kTemporary});
      runtime.Warn("a file could not be recoded against its finer form: " + runtime.Explain(failure));
    }
    store.UnmarkForRecoding(*marked.begin());
  }
}

}  // namespace tensormount::store
