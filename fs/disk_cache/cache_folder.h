#pragma once

#include <memory>

#include "disk_cache/database.h"

namespace tensormount {

// The folder that holds one user's cache. Its lock keeps processes from opening the files while another removes them.
class CacheFolder {
 public:
  explicit CacheFolder(Path path) : path_(std::move(path)) {}

  // $XDG_CACHE_HOME/tensormount, the same under the home folder, or failing that a folder in /var/tmp.
  static Path Default();

  const Path& path() const { return path_; }
  bool HasDatabase() const;

  // Creates what is missing, and replaces a database that is damaged or was open when the machine last went down.
  std::shared_ptr<const Database> Open(uint64_t budget) const;
  // The same, for a process that will write. It waits for the disk, now and at closing.
  std::shared_ptr<const Database> OpenToWrite(uint64_t budget) const;
  // Removes the files of `database`, unless they have been replaced already. Those who have them open are not
  // disturbed.
  void Discard(const Database& database) const;
  // Removes the databases of every version, and nothing else.
  void Clear() const;

 private:
  File Lock() const;
  Path DataFile() const;
  void RemoveFiles() const;
  void DiscardIfCutOff() const;
  void RemoveMarksOfTheKilled() const;

  Path path_;
};

}  // namespace tensormount
