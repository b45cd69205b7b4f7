#pragma once

#include <set>
#include <vector>

#include "open/store_link.h"
#include "open/stored_pack.h"
#include "ops/verify.h"
#include "store/record.h"

// Packs that stand in for the user's files. docs/store.md has the layout, and the order of each change.
namespace tensormount::store {

// One store's folder. It need not exist. Each file in it goes by its SHA-256 and has one pack.
class Store {
 public:
  explicit Store(const Path& folder);

  const Path& folder() const { return folder_; }
  Path mount_point() const { return folder_ / "mnt"; }
  Path shrunk_folders() const { return folder_ / "folders"; }
  Path packs() const { return folder_ / "packs"; }
  Path PackPath(const Digest& sha256) const { return packs() / PackName(sha256); }
  Path RecordPath(const Digest& sha256) const { return records() / (Hex(sha256) + ".json"); }
  // What a pack is called while it is written.
  Path incoming() const { return packs() / "incoming"; }

  bool Exists() const { return LinkStatus(packs()).has_value(); }
  void RequireExists() const;
  // Makes what is missing, for its owner alone.
  void Create() const;
  // Waits until nobody else is changing it. Closing the file lets the next one in.
  [[nodiscard]] File Lock(const Runtime& runtime) const;
  // These need that lock.
  void RemoveUnfinished() const;
  void Write(const Digest& sha256, const Record& record) const;
  // Says that no link leads to the pack, so that it may go once no shrunk folder needs it.
  void MarkUnlinked(const Digest& sha256) const;
  // Says that a finer form of the file has come since it was packed. It is only a hint.
  void MarkForRecoding(const Digest& sha256) const;
  void UnmarkForRecoding(const Digest& sha256) const;
  void Remove(const Digest& sha256) const;

  // All that have a pack or a record.
  std::vector<Digest> List() const;
  bool IsMarkedUnlinked(const Digest& sha256) const { return LinkStatus(marks() / Hex(sha256)).has_value(); }
  // Those that are marked so, and have no record of links.
  std::set<Digest> ListUnlinked() const;
  std::set<Digest> ListForRecoding() const;
  // Whether links may lead to any of its files.
  bool MayHaveLinks() const { return !std::ranges::includes(ListUnlinked(), List()); }
  bool HasPack(const Digest& sha256) const { return LinkStatus(PackPath(sha256)).has_value(); }
  // What its pack and its record take on the disk.
  uint64_t DiskBytes(const Digest& sha256) const;
  pack::Pack Open(const Digest& sha256, Runtime& runtime) const { return OpenStoredPack(packs(), sha256, runtime); }
  pack::Manifest ReadManifest(const Digest& sha256, Runtime& runtime) const {
    return ReadStoredManifest(packs(), sha256, runtime);
  }
  // Made from the pack, if it is missing or damaged. None if there is no pack either.
  std::optional<Record> ReadRecord(const Digest& sha256, Runtime& runtime) const;
  // As it is on the disk. None if it is missing or damaged.
  std::optional<Record> ReadSavedRecord(const Digest& sha256) const;
  // Reads all of the file from the disk, and not from any cache. A pack that does not open is damage too.
  std::vector<Damage> Verify(const Digest& sha256, const Runtime& runtime, Job& job) const;

 private:
  Path records() const { return folder_ / "record"; }
  Path marks() const { return folder_ / "unlinked"; }
  Path recoding_marks() const { return folder_ / "recode"; }

  Path folder_;
};

// Takes an exclusive flock, which closing the file gives up. Says `waiting` if it has to wait.
[[nodiscard]] File WaitForLock(File file, const std::string& waiting, const Runtime& runtime);

// What `du` counts for a file, and what it would for one of this size.
inline uint64_t BlocksOf(const struct stat& status) { return static_cast<uint64_t>(status.st_blocks) * 512; }
inline uint64_t OnDisk(uint64_t size) { return RoundUp(size, 4 * kKiB); }

}  // namespace tensormount::store
