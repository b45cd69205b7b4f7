#pragma once

// The rules for using an ordinary, unpacked file as a delta base. A pack stores only its differences from a base, and
// cannot be read without the base.

#include <map>

#include "base/mount_table.h"
#include "ops/originals.h"
#include "source/stream.h"

// Users often delete the original files after packing them. These rules ensure that the pack's delta bases survive that
// deletion.
namespace tensormount {

class PlainBaseRules {
 public:
  // `job` must outlive this object. The object reads the mount table only once, and hashes each file at most once.
  explicit PlainBaseRules(Job& job) : job_(job) {}

  // Whether deleting `original` could also remove `base`. Returns true if they are the same file. Also returns true if
  // their bytes are equal and one file could be just a view of the other. That is possible if tensormount serves `base`
  // from a pack or a mount, or serves `original` from a mounted model.
  bool MayBeSameFile(const Source& base, const Source& original);

  // Throws if `base` is a file inside a mounted model. Such a file disappears when the model is unmounted or deleted.
  // The mounted model may even be the one that is being packed or replaced.
  void RequireLastingBase(const Source& base);

 private:
  MountedFilesystem FilesystemHolding(const Source& file);
  bool IsInMountedModel(const Source& file);
  bool IsServedFromPack(const Source& file);
  Digest HashOf(const Source& file);

  Job& job_;
  std::optional<std::vector<MountedFilesystem>> mounts_;
  std::map<Key, Digest> hashes_;  // The SHA-256 of each file hashed so far, keyed by Source::identity().
};

// Throws if `pack` uses one of `originals` as a delta base. Deleting that original would make the pack unreadable.
void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job);

}  // namespace tensormount
