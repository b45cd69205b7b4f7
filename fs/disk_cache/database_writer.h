#pragma once

#include <memory>
#include <random>
#include <span>

#include "disk_cache/database.h"

namespace tensormount {

// Changes a Database and keeps it within a budget. It is for the writer's process alone: see WriterProcess.
class DatabaseWriter {
 public:
  struct Write {
    Key key;
    Table table;
    enum class Kind { kMarkAsUsed, kAdd } kind;
    uint64_t size;    // Of the value.
    uint64_t offset;  // Of its pieces' records, which lie end to end in the batch.
  };

  DatabaseWriter(std::shared_ptr<const Database> database, uint64_t budget);

  // The bytes worth putting in one batch. Its last value may pass them.
  static uint64_t BatchBytes(uint64_t budget);

  const Database& database() const { return *database_; }
  // Returns how many values found no room.
  size_t Apply(std::span<const Write> writes, ByteSpan batch);
  void Erase(std::span<const Write> entries) const;

 private:
  struct Victim;

  size_t WriteAll(std::span<const Write> writes, ByteSpan batch);
  bool WriteOne(const lmdb::Transaction& transaction, const Write& write, ByteSpan batch);
  void WriteHeader(const lmdb::Transaction& transaction, Table table, const Key& key, uint64_t size) const;
  void Remove(const lmdb::Transaction& transaction, Table table, const Key& key) const;
  std::optional<Victim> ChooseVictim(const lmdb::Transaction& transaction);
  bool MakeRoom(const lmdb::Transaction& transaction, uint64_t bytes, bool spare_own);
  void Shrink(uint64_t target);

  const std::shared_ptr<const Database> database_;
  const lmdb::Environment& environment_;
  const uint64_t limit_;
  uint64_t budget_;       // As much of the limit as the disk can spare now.
  const uint64_t stamp_;  // When this writer began: marks the entries it has used.
  std::mt19937_64 random_;
};

}  // namespace tensormount
