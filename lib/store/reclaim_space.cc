#include "store/reclaim_space.h"

#include "store/folder_request.h"
#include "store/last_prune.h"
#include "store/move_folder.h"
#include "store/recode_low_precision.h"

namespace tensormount::store {
namespace {

// Finds the shrunk files that would take less space uncompressed. Leaves out a file if any other file needs its pack.
std::vector<HeldFile> FindOversized(const Store& store, Runtime& runtime) {
  const auto is_oversized = [&](const ShrunkFileList::Entry& file) {
    return store.DiskBytes(file.shrunk.sha256) + kRecordDiskUsage > DiskUsageFor(file.shrunk.size);
  };
  const ShrunkFileList shrunk_files = ShrunkFileList::Of(store);
  if (std::ranges::none_of(shrunk_files.files, is_oversized)) return {};
  const Inventory inventory = TakeInventory(store, shrunk_files, runtime);
  std::vector<HeldFile> oversized;
  for (const ShrunkFileList::Entry& file : shrunk_files.files) {
    const Item& item = inventory.at(file.shrunk.sha256);
    if (is_oversized(file) && item.shrunk_file_count == 1 && item.dependents.empty() && !item.may_have_links)
      oversized.push_back(file.held);
  }
  return oversized;
}

void MakePlainWhereMounted(std::span<const HeldFile> files, const Store& store) {
  for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
    if (!folder.mount_point()) continue;
    const HeldNames names = folder.FindHeldNames();
    for (const HeldFile& held : files) {
      if (const auto found = names.by_key.find(held.key()); found != names.by_key.end())
        AskDaemon(folder, {.action = FolderRequest::Action::kMakePlain}, found->second.front());
    }
  }
}

struct PruneRound {
  PruneReport report;
  std::vector<HeldFile> oversized;
};

// Prunes the store once, and finds the files that would take less space uncompressed. Holds the store's lock
// throughout, so that `shrink` cannot run meanwhile. Otherwise a file that `shrink` has just packed could look
// wasteful, although the next file is about to use it as a delta base.
PruneRound PruneOnce(const Store& store, Recoding recoding, bool only_if_changed, Runtime& runtime, Job& job) {
  store.RequireExists();
  const File lock = store.Lock(runtime);
  store.RemoveUnfinished();
  RemoveUnusedFolders(store);
  // Take the checksum before pruning, so that files deleted meanwhile trigger another prune.
  NamesChecksum names = NamesChecksum::Of(store);
  if (only_if_changed && names == NamesChecksum::AtLastPrune(store) && store.ListForRecoding().empty()) return {};
  PruneRound round{Prune(store, recoding, runtime, job)};
  round.report.freed_bytes += RecodeLowPrecisionFiles(store, runtime, job);
  round.oversized = FindOversized(store, runtime);
  for (const Item& item : round.report.removed) names.TogglePack(item.sha256);
  if (round.oversized.empty()) names.Save(store);
  return round;
}

// Decompresses the files in `round.oversized`, and then prunes again to remove their packs.
PruneReport FinishRound(PruneRound round, const Store& store, Recoding recoding, Runtime& runtime, Job& job) {
  if (round.oversized.empty()) return std::move(round.report);
  MakePlainWhereMounted(round.oversized, store);
  std::ranges::copy(PruneOnce(store, recoding, false, runtime, job).report.removed,
                    std::back_inserter(round.report.removed));
  return std::move(round.report);
}

}  // namespace

PruneReport ReclaimSpace(const Store& store, Recoding recoding, Runtime& runtime, Job& job) {
  return FinishRound(PruneOnce(store, recoding, false, runtime, job), store, recoding, runtime, job);
}

void ReclaimSpaceIfNeeded(const Store& store, Runtime& runtime, Job& job) {
  FinishRound(PruneOnce(store, Recoding::kWhereWorthwhile, true, runtime, job), store, Recoding::kWhereWorthwhile,
              runtime, job);
}

}  // namespace tensormount::store
