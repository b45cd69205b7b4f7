#include "store/legacy_links.h"

#include <fcntl.h>

#include "base/wording.h"
#include "store/held_file_steps.h"

namespace tensormount::store {

std::vector<Path> TurnLinksIntoFiles(const ShrunkFolder& folder, std::span<const FoundLink> links, Problems& problems,
                                     const Runtime& runtime, Job& job) {
  const Store store = folder.store();
  const File lock = store.Lock(runtime);
  const RuntimePtr own = runtime.StartIsolated(true);
  std::map<std::pair<Digest, Path>, HeldFile> hard_link_sets;
  std::vector<Path> turned;
  for (const FoundLink& found : links) {
    problems.Attempt(found.shown, [&] {
      const Digest& sha256 = found.link.sha256;
      const Store link_store(found.link.store);
      if (!store.HasPack(sha256) && !link_store.HasPack(sha256)) FailPackNotInStore(found);
      if (!store.HasPack(sha256)) {
        problems.left_alone.push_back({found.shown, 0, "it is in another store, " + link_store.folder().native()});
        return;
      }
      if (link_store.folder() != store.folder()) {
        // The symlink points into another store. `store` has the same pack, so it is presumably a copy of that store.
        // Check that the pack was copied correctly.
        for (const Damage& damage : store.Verify(sha256, runtime, job)) {
          if (!damage.is_repairable)
            throw Error(kCorrupt, found.shown.native(), damage.message, "copy the store again");
        }
      }
      const LinkRecord record = store.ReadRecord(sha256, *own).value();
      const Origin origin = OriginOf(found, record);
      const std::pair set(sha256, origin.hard_link_set);
      if (const auto first = hard_link_sets.find(set); first != hard_link_sets.end()) {
        AddName(first->second, found.path);
      } else {
        const HeldFile held = ReplaceLinkWithShrunkFile(folder, found.path, origin, sha256, record.size);
        if (!origin.hard_link_set.empty()) hard_link_sets.emplace(set, held);
      }
      turned.push_back(found.shown);
    });
  }
  return turned;
}

// If `record` lacks the file's mtime or group, this takes them from the symlink itself. Each symlink was created with
// the mtime and group of the original file, and moving a symlink preserves both.
Origin OriginOf(const FoundLink& found, const LinkRecord& record) {
  const struct stat link = File(found.path, O_PATH | O_NOFOLLOW).Status();
  const Origin* known = record.Find(found.shown);
  if (known != nullptr && known->name == found.link.name) {
    Origin origin = *known;
    if (!origin.group && record.is_rebuilt) origin.group = link.st_gid;
    return origin;
  }
  const std::optional<Origin> common = record.OriginOfAny(found.link.name);
  Origin origin = common.value_or(record.origins.front());
  origin.MoveTo(found.shown);
  origin.name = found.link.name;
  const bool may_be_unrecorded = !common || record.is_rebuilt;
  if (may_be_unrecorded) origin.stamp.permissions &= S_IRWXU;
  const auto has_its_time = [&](const Origin& one) { return one.stamp.modified == link.st_mtim; };
  if (may_be_unrecorded || std::ranges::any_of(record.origins, has_its_time)) origin.stamp.modified = link.st_mtim;
  return origin;
}

void FailPackNotInStore(const FoundLink& found) {
  throw Error(kAbsent, found.shown.native(),
              "this symlink's file is not in the store that it points into, " + found.link.store.native(),
              {"if the store has been moved, give its new path with ", Term::kStoreOption});
}

}  // namespace tensormount::store
