#pragma once

// Gives LMDB a process id that is unique across containers.

namespace tensormount::lmdb {

// LMDB identifies the readers of a file by getpid(), but processes in two containers may have the same id. The second
// process would then be unable to read, and would free the first process's reader slots.
//
// So while an AsUniqueReader exists, getpid() on this thread returns a random number that is too large to be a real
// process id. That is safe because LMDB uses the id only in comparisons, and as the offset of a byte to lock in its
// lock file.
class AsUniqueReader {
 public:
  AsUniqueReader();
  ~AsUniqueReader();
  AsUniqueReader(const AsUniqueReader&) = delete;
  AsUniqueReader& operator=(const AsUniqueReader&) = delete;
};

}  // namespace tensormount::lmdb
