#pragma once

// Gives LMDB a process id that is unique across containers.

namespace tensormount::lmdb {

// LMDB identifies the readers of a file by getpid(), and processes in two containers may have the same id. The second
// process could then not read, and would free the first one's reader slots. While an AsUniqueReader exists, getpid() on
// this thread returns a random number that is too large for a real process. LMDB only compares that number, and locks
// the byte at that offset of its lock file.
class AsUniqueReader {
 public:
  AsUniqueReader();
  ~AsUniqueReader();
  AsUniqueReader(const AsUniqueReader&) = delete;
  AsUniqueReader& operator=(const AsUniqueReader&) = delete;
};

}  // namespace tensormount::lmdb
