#pragma once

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

// LMDB behind owning types. LMDB trusts its file, so every call that touches the map runs under a fault guard, and no
// pointer into the map leaves this layer: damage is an exception. That is not enough for writing: see WriterProcess.
namespace tensormount::lmdb {

class Failure : public std::runtime_error {
 public:
  explicit Failure(int code) : std::runtime_error(mdb_strerror(code)), code_(code) {}
  int code() const { return code_; }
  // Whether the file itself is at fault, and not the disk or the moment.
  bool is_damage() const;
  // Whether it is only the moment.
  bool is_passing() const { return code_ == MDB_READERS_FULL || code_ == EWOULDBLOCK; }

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
  // Commits do not wait for the disk. This does, and says whether it has them.
  bool Sync() const;
  // Frees the reader slots of killed processes, which pin pages.
  void ForgetDeadReaders() const;
  // Runs `work`, which may begin writing transactions. LMDB would wait for ever for a process that has been stopped
  // while writing; this fails instead. One thread at a time.
  void AsWriter(const std::function<void()>& work) const;

 private:
  friend class Transaction;
  static void Close(MDB_env* environment);
  static void Unlock(const Environment* environment);

  int descriptor() const;

  Handle<MDB_env, Close> handle_;
  mutable bool has_waited_in_vain_ = false;
  mutable std::shared_mutex mapping_;  // Shared by transactions; held alone to remap.
};

// Aborts unless committed. A writing one must stay on its thread.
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

  // Fills `into` from `offset` in the value, which must reach that far. False if there is none.
  bool Get(TableId table, std::string_view key, uint64_t offset, MutableByteSpan into) const;
  // Has the kernel bring the value in from the disk. False if there is none.
  bool Prefetch(TableId table, std::string_view key) const;
  // The first key at or after `key`.
  std::optional<std::string> Seek(TableId table, std::string_view key) const;
  void Put(TableId table, std::string_view key, ByteSpan value) const;
  bool Erase(TableId table, std::string_view key) const;
  void Commit();

  // Walk every page but those of large values, and throw unless they make sense.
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
