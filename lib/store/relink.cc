#include "store/relink.h"

#include <fcntl.h>

#include "base/wording.h"
#include "store/swap.h"
#include "store/vouch.h"

namespace tensormount::store {

Adoption AdoptLink(const FoundLink& found, const Store& store, const Runtime& runtime, Job& job) {
  const Digest& sha256 = found.link.sha256;
  const Store its_own(found.link.store);
  const bool is_ours = its_own.folder() == store.folder();
  if (!store.HasPack(sha256)) {
    if (!is_ours && its_own.HasPack(sha256)) return Adoption::kOfAnotherStore;
  } else if (const std::optional<Record> saved = store.ReadSavedRecord(sha256); is_ours && saved) {
    const Origin* origin = saved->Find(found.path);
    if (origin != nullptr && origin->name == found.link.name) return Adoption::kKnown;
  }

  const std::optional<File> lock = store.Exists() ? std::optional(store.Lock(runtime)) : std::nullopt;
  const RuntimePtr own = runtime.StartIsolated(true);
  std::optional<Record> record = store.HasPack(sha256) ? store.ReadRecord(sha256, *own) : std::nullopt;
  if (!record) FailLost(found);
  const Origin origin = OriginOf(found, *record);
  record->Add(origin);
  store.Write(sha256, *record);
  if (is_ours) return Adoption::kKnown;
  const Link link{store.folder(), sha256, found.link.name};
  Vouch(store, link, record->size, runtime, job);
  PutLink(found.path, link, origin, [&](const Path& path) { return Link::At(path) == found.link; });
  return Adoption::kRelinked;
}

// A link is given its file's time and group, and keeps them when it is moved.
Origin OriginOf(const FoundLink& found, const Record& record) {
  const struct stat link = File(found.path, O_PATH | O_NOFOLLOW).Status();
  const Origin* known = record.Find(found.path);
  if (known != nullptr && known->name == found.link.name) {
    Origin origin = *known;
    if (!origin.group && record.is_rebuilt) origin.group = link.st_gid;
    return origin;
  }
  const std::optional<Origin> common = record.OriginOfAny(found.link.name);
  Origin origin = common.value_or(record.origins.front());
  origin.MoveTo(found.path);
  origin.name = found.link.name;
  const bool may_be_unrecorded = !common || record.is_rebuilt;
  if (may_be_unrecorded) origin.stamp.permissions &= S_IRWXU;
  const auto has_its_time = [&](const Origin& one) { return one.stamp.modified == link.st_mtim; };
  if (may_be_unrecorded || std::ranges::any_of(record.origins, has_its_time)) origin.stamp.modified = link.st_mtim;
  return origin;
}

void FailLost(const FoundLink& found) {
  throw Error(kAbsent, found.path.native(),
              "its file is not in the store that it leads to, " + found.link.store.native(),
              {"if that has been moved, name its new place with ", Term::kStoreOption});
}

}  // namespace tensormount::store
