#pragma once

// RAII wrappers for LMDB that turn a damaged file into an exception.
//
// LMDB trusts its file, and can crash if the file is damaged. So every call that touches the memory map runs inside
// SurvivesFaults, and no pointer into the map leaves these classes. Writing to a damaged file can also corrupt the
// heap, so writes happen in a child process: see WriterProcess.

#include <lmdb.h>
#include <sys/statvfs.h>

#include <functional>
#include <optional>
#include <shared_mutex>
#include <stdexcept>
#include <string>

#include "base/bytes.h"
#include "base/file.h"
#include "base/handle.h"

namespace tensormount::lmdb {

class Failure : public std::runtime_error {
 public:
  explicit Failure(int code) : std::runtime_error(mdb_strerror(code)), code_(code) {}
  int code() const { return code_; }
  // Whether the database file is damaged, as opposed to a system error or a temporary shortage.
  bool is_damage() const;
  // Whether the failure is transient, so that a retry may succeed.
  bool is_transient() const { return code_ == MDB_READERS_FULL || code_ == EWOULDBLOCK; }

 private:
  int code_;
};

using TableId = MDB_dbi;
inline constexpr uint64_t kHeaderPages = 2;

class Environment {
 public:
  Environment(const Path& file, uint64_t map_size);
  struct stat FileStatus() const;
  struct statvfs DiskStatus() const;
  // The highest page number in use.
  uint64_t LastPage() const;
  // Flushes commits to the disk, which committing alone does not do. Returns whether that succeeded.
  bool Sync() const;
  // Frees the reader slots that killed processes left behind. Such a slot stops LMDB from reusing old pages.
  void ForgetDeadReaders() const;
  // Takes the write lock and runs `work`, which may begin write transactions. The lock is an flock, and this function
  // throws if it times out. LMDB's own lock has no timeout, so one suspended writer could block us for ever. Only one
  // thread may call this at a time.
  void AsWriter(const std::function<void()>& work) const;

 private:
  friend class Transaction;
  static void Close(MDB_env* environment);
  static void Unlock(const Environment* environment);

  int descriptor() const;

  Handle<MDB_env, Close> handle_;
  mutable bool has_lock_timed_out_ = false;
  mutable std::shared_mutex mapping_;  // Transactions lock it shared. Remapping locks it exclusively.
};

// Aborts on destruction unless committed. A write transaction must stay on the thread that began it.
class Transaction {
 public:
  enum class Mode { kRead, kWrite };
  Transaction(const Environment& environment, Mode mode);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  TableId OpenTable(const char* name) const;
  uint64_t EntryCount(TableId table) const;
  uint64_t BytesUsed(TableId table) const;

  // Fills `into` from `offset` in the value, and throws if the value is too short. Returns false if the key is absent.
  bool Get(TableId table, std::string_view key, uint64_t offset, MutableByteSpan into) const;
  // Asks the kernel to read the value into the page cache. Returns false if the key is absent.
  bool Prefetch(TableId table, std::string_view key) const;
  // The first key at or after `key`.
  std::optional<std::string> Seek(TableId table, std::string_view key) const;
  void Put(TableId table, std::string_view key, ByteSpan value) const;
  bool Erase(TableId table, std::string_view key) const;
  void Commit();

  // These visit every page except the overflow pages of large values, and throw if the structure is inconsistent.
  void Probe(TableId table, size_t key_size) const;
  void ProbeFreeList(uint64_t last_page) const;

 private:
  template <typename Check>
  void Walk(TableId table, const Check& is_sound) const;
  MDB_stat Statistics(TableId table) const;

  std::shared_lock<std::shared_mutex> mapping_;
  MDB_txn* handle_ = nullptr;
  Mode mode_;
};

}  // namespace tensormount::lmdb
