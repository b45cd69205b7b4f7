#include "store/last_prune.h"

#include <fcntl.h>

namespace tensormount::store {
namespace {

Path LastPrunePath(const Store& store) { return store.folder() / "pruned"; }

}  // namespace

NamesChecksum NamesChecksum::Of(const Store& store) {
  NamesChecksum checksum;
  for (const Digest& sha256 : store.ListUnlinked()) checksum.TogglePack(sha256);
  for (const ShrunkFolder& folder : ShrunkFolder::AllIn(store)) {
    if (!LinkStatus(folder.held())) continue;
    for (const std::string_view name : NamesIn(folder.held(), folder.held())) {
      if (name.ends_with(".json")) checksum.ToggleFile(name.substr(0, name.find('.')));
    }
  }
  return checksum;
}

NamesChecksum NamesChecksum::AtLastPrune(const Store& store) {
  NamesChecksum checksum;
  try {
    const File file(LastPrunePath(store), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    checksum.value_ = Load<uint64_t>(file.Read({0, sizeof(uint64_t)}).data());
  } catch (const Error&) {
    checksum.value_ = 0;
  }
  return checksum;
}

void NamesChecksum::Save(const Store& store) const try {
  File(LastPrunePath(store), O_WRONLY | O_CREAT | O_NOFOLLOW, 0600)
      .Write({reinterpret_cast<const uint8_t*>(&value_), sizeof value_});
} catch (const Error&) {
  // Ignore the failure: a full disk must not stop pruning.
}

}  // namespace tensormount::store
