#pragma once

// Checks on which ordinary files a pack may use as bases.

#include <map>

#include "base/mount_table.h"
#include "ops/originals.h"
#include "source/stream.h"

// Users delete the originals once they have a pack of them. These rules keep that from deleting the pack's plain base.
namespace tensormount {

// Whether the two sources were opened from one file.
bool IsSameFile(const Source& a, const Source& b);

class PlainBaseRules {
 public:
  // `job` must outlive this object, which reads the mount table once and hashes each file at most once.
  explicit PlainBaseRules(Job& job) : job_(job) {}

  // Whether deleting `original` could take `base` away: they are one file, or tensormount serves one of them from
  // somewhere else and the two have equal bytes.
  bool MayBeSameFile(const Source& base, const Source& original);

  // Throws if `base` is a file in a mounted model. Such a base would last only as long as that model, which may be the
  // one being packed or replaced.
  void RequireLastingBase(const Source& base);

 private:
  MountedFilesystem FilesystemHolding(const Source& file);
  bool IsInMountedModel(const Source& file);
  bool IsServedFromPack(const Source& file);
  Digest HashOf(const Source& file);

  Job& job_;
  std::optional<std::vector<MountedFilesystem>> mounts_;
  std::map<Key, Digest> hashes_;  // By the file's identity.
};

// Throws if `pack` needs one of `originals` as a plain base.
void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job);

}  // namespace tensormount
