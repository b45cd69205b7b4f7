#pragma once

namespace tensormount::lmdb {

// LMDB tells the readers of a file apart by getpid(), which two containers may have in common: the second could not
// read, and would free the first's slots. While one of these lives, this thread's getpid() is a random number that no
// process has. LMDB only compares it, and locks that byte of its lock file.
class AsUniqueReader {
 public:
  AsUniqueReader();
  ~AsUniqueReader();
  AsUniqueReader(const AsUniqueReader&) = delete;
  AsUniqueReader& operator=(const AsUniqueReader&) = delete;
};

}  // namespace tensormount::lmdb
