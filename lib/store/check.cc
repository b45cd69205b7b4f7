#include "store/check.h"

#include "ops/repair.h"

namespace tensormount::store {
namespace {

bool RebuildLostRecord(const Digest& sha256, const Store& store, Runtime& runtime) try {
  if (store.ReadSavedRecord(sha256) || store.IsMarkedUnlinked(sha256)) return false;
  store.Write(sha256, LinkRecord::Rebuild(store.ReadManifest(sha256, runtime).files.front()));
  return true;
} catch (const Error& failure) {
  failure.RethrowUnless(kRefused);
  runtime.Warn(runtime.Explain(failure));
  return false;
}

void RepairIfPossible(CheckedItem& result, const Store& store, const Runtime& runtime, Job& job) try {
  if (result.damage.empty() || !std::ranges::all_of(result.damage, &Damage::is_repairable)) return;
  const RuntimePtr own = runtime.StartIsolated(true);
  result.mended = RepairPack(store.PackPath(result.item.sha256), {}, *own, job).mended;
  result.damage = store.Verify(result.item.sha256, runtime, job);
} catch (const Error& failure) {
  failure.RethrowUnless({kRefused, kTemporary});
  runtime.Warn(runtime.Explain(failure));
}

}  // namespace

CheckReport CheckStore(const Store& store, Runtime& runtime, Job& job) {
  store.RequireExists();
  ShrunkFileList shrunk_files;
  Inventory inventory;
  {
    const File lock = store.Lock(runtime);
    shrunk_files = ShrunkFileList::Of(store);
    inventory = TakeInventory(store, shrunk_files, runtime);
    AddNames(inventory, shrunk_files, store);
  }
  for (const auto& [sha256, item] : inventory) job.total_bytes += item.size;
  CheckReport report{.failures = shrunk_files.failures};
  for (const Item* item : BasesFirst(inventory)) {
    const File lock = store.Lock(runtime);
    // A missing pack is not damage in two cases. If the file is not in use, a killed command left only its metadata
    // behind. If `inventory` says that the pack exists, it has been pruned since the inventory was taken.
    if (!store.HasPack(item->sha256) && (!item->is_in_use() || item->has_pack)) continue;
    job.total_bytes -= item->size;  // Verify adds the size to the total again.
    // Opening the pack would also detect a missing base, but only after searching the whole store.
    if (item->lost_base) {
      report.checked.push_back({*item,
                                {{store.PackPath(item->sha256).native() + ": it depends on " +
                                  PackName(*item->lost_base) + ", which is missing; copy that pack from a backup"}}});
      continue;
    }
    CheckedItem& result = report.checked.emplace_back(CheckedItem{*item, store.Verify(item->sha256, runtime, job)});
    RepairIfPossible(result, store, runtime, job);
    if (item->has_pack && !item->failure) result.is_record_rebuilt = RebuildLostRecord(item->sha256, store, runtime);
  }
  return report;
}

}  // namespace tensormount::store
