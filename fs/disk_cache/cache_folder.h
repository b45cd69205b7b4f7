#pragma once

// Finds, opens and deletes the disk cache's database files.

#include <memory>

#include "disk_cache/database.h"

namespace tensormount {

// The directory of one user's cache. An flock on it stops a process from opening the files while another removes them.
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
  // Like Open, for a process that will write. It syncs a marker file to the disk, so that a later Open can detect a
  // power cut. Closing the database syncs the database and removes the marker.
  std::shared_ptr<const Database> OpenToWrite(uint64_t budget) const;
  // Removes the files of `database`, unless they have been replaced already. Processes that have them open can continue
  // to use them.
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
