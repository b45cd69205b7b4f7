#include "store/check.h"

namespace tensormount::store {
namespace {

bool RebuildLostRecord(const Digest& sha256, const Store& store, Runtime& runtime) try {
  if (store.ReadSavedRecord(sha256)) return false;
  store.Write(sha256, Record::Rebuild(store.ReadManifest(sha256, runtime).files.front()));
  return true;
} catch (const Error& failure) {
  failure.RethrowUnless(kRefused);
  runtime.Warn(runtime.Explain(failure));
  return false;
}

}  // namespace

std::vector<CheckedItem> CheckStore(const Store& store, Runtime& runtime, Job& job) {
  store.RequireExists();
  const Inventory inventory = TakeInventory(store, runtime);
  for (const auto& [sha256, item] : inventory) job.total_bytes += item.size;
  std::vector<CheckedItem> checked;
  for (const Item* item : BasesFirst(inventory)) {
    const File lock = store.Lock(runtime);
    // A record alone is what a killed command leaves, and one with neither has just been pruned.
    const bool is_recorded = LinkStatus(store.RecordPath(item->sha256)).has_value();
    if (!store.HasPack(item->sha256) && (!item->is_wanted() || !is_recorded)) continue;
    job.total_bytes -= item->size;  // Verifying counts it again.
    CheckedItem& result = checked.emplace_back(CheckedItem{*item, store.Verify(item->sha256, runtime, job)});
    if (item->has_pack && !item->failure) result.is_record_rebuilt = RebuildLostRecord(item->sha256, store, runtime);
  }
  return checked;
}

}  // namespace tensormount::store
