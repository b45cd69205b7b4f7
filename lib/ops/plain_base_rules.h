#pragma once

// Checks on which ordinary files a pack may store differences from. Such a file is called a base.

#include <map>

#include "base/mount_table.h"
#include "ops/originals.h"
#include "source/stream.h"

// Users delete the original files once they have packed them. These rules ensure that doing so does not also
// delete a base.
namespace tensormount {

// Whether the two sources were opened from one file.
bool IsSameFile(const Source& a, const Source& b);

class PlainBaseRules {
 public:
  // `job` must outlive this object. The object reads the mount table only once, and hashes each file at most once.
  explicit PlainBaseRules(Job& job) : job_(job) {}

  // Whether deleting `original` could also remove `base`. That is so if they are the same file. It is also
  // assumed if their bytes are equal and tensormount serves one of them from a pack or a mount, since the other
  // may be what backs it.
  bool MayBeSameFile(const Source& base, const Source& original);

  // Throws if `base` is a file inside a mounted model. Such a file lasts only as long as that model, which may be the
  // very model being packed or replaced.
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

// Throws if `pack` stores differences from one of `originals`, and so could not be read if that file were deleted.
void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job);

}  // namespace tensormount
