#pragma once

// Finds, opens and deletes the disk cache's database files.

#include <memory>

#include "disk_cache/database.h"

namespace tensormount {

// The directory of one user's cache. A process takes an flock on the directory while it opens or removes the database
// files, so the two operations cannot race.
class CacheFolder {
 public:
  explicit CacheFolder(Path path) : path_(std::move(path)) {}

  // $XDG_CACHE_HOME/tensormount, or else ~/.cache/tensormount, or else /var/tmp/tensormount-UID.
  static Path Default();

  const Path& path() const { return path_; }
  bool HasDatabase() const;

  // Creates the directory and the database if they are missing. A database that is damaged, or was open for writing
  // when the machine went down, is replaced with an empty one.
  std::shared_ptr<const Database> Open(uint64_t budget) const;
  // Like Open, for a process that will write. Creates a marker file, which is removed only after the database has been
  // synced and closed. The marker survives a power cut, and tells a later Open that the database may be corrupt.
  std::shared_ptr<const Database> OpenToWrite(uint64_t budget) const;
  // Deletes the files of `database`, unless a new database has replaced them already. A process that has the old
  // database open can keep using it.
  void Discard(const Database& database) const;
  // Removes the cache's database files, including those of other format versions. Other files in the directory are
  // kept.
  void Clear() const;

 private:
  File Lock() const;
  Path DataFile() const;
  void RemoveFiles() const;
  void DiscardAfterUncleanShutdown() const;
  void RemoveStaleMarkers() const;

  Path path_;
};

}  // namespace tensormount
