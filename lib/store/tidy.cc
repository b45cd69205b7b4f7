#include "store/tidy.h"

#include "store/folder_request.h"
#include "store/last_prune.h"
#include "store/take_in.h"

namespace tensormount::store {
namespace {

bool MayHaveSomethingToPrune(const Store& store, const Runtime& runtime) {
  const File lock = store.Lock(runtime);
  store.RemoveUnfinished();
  RemoveUnusedFolders(store);
  return NamesChecksum::Of(store) != NamesChecksum::AtLastPrune(store);
}

// So that it is tidied again at the next chance.
void ForgetLastPrune(const Store& store, const Runtime& runtime) {
  const File lock = store.Lock(runtime);
  NamesChecksum().Save(store);
}

// Those that take more than they would plain, and that no other file gains by.
std::vector<HeldFile> FindOversized(const Store& store, Runtime& runtime) {
  const auto is_oversized = [&](const Needs::Need& need) {
    return store.DiskBytes(need.shrunk.sha256) + OnDisk(1) > OnDisk(need.shrunk.size);
  };
  const Needs needs = Needs::Of(store);
  if (std::ranges::none_of(needs.files, is_oversized)) return {};
  const Inventory inventory = TakeInventory(store, needs, runtime);
  std::vector<HeldFile> oversized;
  for (const Needs::Need& need : needs.files) {
    const Item& item = inventory.at(need.shrunk.sha256);
    if (is_oversized(need) && item.in_folders == 1 && item.dependents.empty() && !item.may_have_links)
      oversized.push_back(need.held);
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

}  // namespace

PruneReport Tidy(const Store& store, Recoding recoding, Runtime& runtime, Job& job) {
  PruneReport report = Prune(store, recoding, runtime, job);
  const std::vector<HeldFile> oversized = FindOversized(store, runtime);
  if (oversized.empty()) return report;
  ForgetLastPrune(store, runtime);
  MakePlainWhereMounted(oversized, store);
  std::ranges::copy(Prune(store, recoding, runtime, job).removed, std::back_inserter(report.removed));
  if (!FindOversized(store, runtime).empty()) ForgetLastPrune(store, runtime);
  return report;
}

void TidyIfNeeded(const Store& store, Runtime& runtime, Job& job) {
  if (MayHaveSomethingToPrune(store, runtime)) Tidy(store, Recoding::kWhereItPays, runtime, job);
}

}  // namespace tensormount::store
