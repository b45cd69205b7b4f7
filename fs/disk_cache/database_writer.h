#pragma once

// Writes to the disk cache's database, and evicts entries to stay within its size budget.

#include <memory>
#include <random>
#include <span>

#include "disk_cache/database.h"

namespace tensormount {

// Use this class only in the cache's writer process, because writing to a damaged database can corrupt memory. See
// WriterProcess.
class DatabaseWriter {
 public:
  struct Write {
    Key key;
    Table table;
    enum class Kind { kMarkAsUsed, kAdd } kind;
    uint64_t size;    // The size of the value.
    uint64_t offset;  // Where the value's LMDB records start in the batch. The records are contiguous.
  };

  DatabaseWriter(std::shared_ptr<const Database> database, uint64_t budget);

  // Returns the target size of one batch. A batch may exceed the target by up to one value.
  static uint64_t BatchBytes(uint64_t budget);

  const Database& database() const { return *database_; }
  // Commits `writes`, whose data is in `batch`. Returns how many values were not stored for lack of space.
  size_t Apply(std::span<const Write> writes, ByteSpan batch);
  void Erase(std::span<const Write> entries) const;

 private:
  struct EvictionCandidate;

  size_t WriteAll(std::span<const Write> writes, ByteSpan batch);
  bool WriteOne(const lmdb::Transaction& transaction, const Write& write, ByteSpan batch);
  void WriteHeader(const lmdb::Transaction& transaction, Table table, const Key& key, uint64_t size) const;
  void Remove(const lmdb::Transaction& transaction, Table table, const Key& key) const;
  std::optional<EvictionCandidate> ChooseEntryToEvict(const lmdb::Transaction& transaction);
  bool MakeRoom(const lmdb::Transaction& transaction, uint64_t bytes, bool protects_own_blocks);
  void EvictDownTo(uint64_t target);

  const std::shared_ptr<const Database> database_;
  const lmdb::Environment& environment_;
  const uint64_t limit_;
  uint64_t budget_;  // `limit_`, reduced to what the disk's free space allows now.
  // This writer's start time. When the writer adds or uses an entry, LRU eviction counts this as the time of last use.
  const uint64_t stamp_;
  std::mt19937_64 random_;
};

}  // namespace tensormount
