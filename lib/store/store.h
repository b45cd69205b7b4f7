#pragma once

// A store: the directory of packs that hold the content of shrunk files. docs/store.md has its layout.

#include <set>
#include <vector>

#include "open/store_link.h"
#include "open/stored_pack.h"
#include "ops/verify.h"
#include "store/disk_usage.h"
#include "store/link_record.h"

namespace tensormount::store {

// The paths and basic operations of one store, whose directory need not exist. Each stored file is identified by its
// SHA-256 and has one pack.
class Store {
 public:
  explicit Store(const Path& folder);

  const Path& folder() const { return folder_; }
  // Where the store's files are mounted read-only. Earlier tensormount releases replaced each compressed file with a
  // symlink into this directory.
  Path mount_point() const { return folder_ / "mnt"; }
  Path shrunk_folders() const { return folder_ / "folders"; }
  Path packs() const { return folder_ / "packs"; }
  Path PackPath(const Digest& sha256) const { return packs() / PackName(sha256); }
  Path RecordPath(const Digest& sha256) const { return records() / (Hex(sha256) + ".json"); }
  // The temporary path of a pack that is being written.
  Path incoming() const { return packs() / "incoming"; }

  bool Exists() const { return LinkStatus(packs()).has_value(); }
  void RequireExists() const;
  // Creates any missing directories, accessible only to their owner.
  void Create() const;
  // Waits for the store's exclusive lock. Closing the returned file releases it.
  [[nodiscard]] File Lock(const Runtime& runtime) const;
  // The methods below, up to and including Remove, require the store's lock.

  // Deletes the half-written pack that a killed command may have left.
  void RemoveUnfinished() const;
  void Write(const Digest& sha256, const LinkRecord& record) const;
  // Allows the pack to be pruned once no shrunk file needs it. An unmarked pack is never pruned, because a symlink may
  // still need it: earlier releases replaced compressed files with symlinks into the store.
  void MarkUnlinked(const Digest& sha256) const;
  // Records that a higher-precision copy of the file's weights has been added to the store, so recompressing the file
  // may save space. The mark is only a hint.
  void MarkForRecoding(const Digest& sha256) const;
  void UnmarkForRecoding(const Digest& sha256) const;
  void Remove(const Digest& sha256) const;

  // Lists the SHA-256 of every file that has a pack or a `LinkRecord` in the store.
  std::vector<Digest> List() const;
  bool IsMarkedUnlinked(const Digest& sha256) const { return LinkStatus(marks() / Hex(sha256)).has_value(); }
  // Lists the files that MarkUnlinked has marked and that have no `LinkRecord`. Earlier releases replaced compressed
  // files with symlinks into the store, but no such symlink points to these files.
  std::set<Digest> ListUnlinked() const;
  std::set<Digest> ListForRecoding() const;
  // Whether any symlink may still point into this store. Earlier releases replaced compressed files with such symlinks.
  bool MayHaveLinks() const { return !std::ranges::includes(ListUnlinked(), List()); }
  bool HasPack(const Digest& sha256) const { return LinkStatus(PackPath(sha256)).has_value(); }
  // The disk space that the file's pack and its `LinkRecord` take.
  uint64_t DiskBytes(const Digest& sha256) const;
  pack::Pack Open(const Digest& sha256, Runtime& runtime) const { return OpenStoredPack(packs(), sha256, runtime); }
  pack::Manifest ReadManifest(const Digest& sha256, Runtime& runtime) const {
    return ReadStoredManifest(packs(), sha256, runtime);
  }
  // Reads the file's `LinkRecord`. If that is missing or damaged, recreates it from the file's pack. Returns nullopt if
  // the pack is missing too.
  std::optional<LinkRecord> ReadRecord(const Digest& sha256, Runtime& runtime) const;
  // Like ReadRecord, but returns nullopt if the saved `LinkRecord` is missing or damaged.
  std::optional<LinkRecord> ReadSavedRecord(const Digest& sha256) const;
  // Verifies the whole file from the disk, bypassing every cache. A pack that does not open is reported as damage too.
  std::vector<Damage> Verify(const Digest& sha256, const Runtime& runtime, Job& job) const;

 private:
  Path records() const { return folder_ / "record"; }
  Path marks() const { return folder_ / "unlinked"; }
  Path recoding_marks() const { return folder_ / "recode"; }

  Path folder_;
};

// Waits for an exclusive flock on `file`, and returns the file. Closing the file releases the lock. If the wait lasts
// about a second, logs the message `waiting`.
[[nodiscard]] File WaitForLock(File file, const std::string& waiting, const Runtime& runtime);

}  // namespace tensormount::store
