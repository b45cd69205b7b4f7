#pragma once

#include <memory>
#include <random>
#include <span>

#include "cache/store.h"

namespace tensormount {

// Changes a Store and keeps it within a budget. It is for the writer's process alone: see WriterProcess.
class StoreWriter {
 public:
  struct Write {
    Key key;
    Shelf shelf;
    enum class Kind { kMarkAsUsed, kAdd } kind;
    uint64_t size;    // Of the value.
    uint64_t offset;  // Of its pieces' records, which lie end to end in the batch.
  };

  StoreWriter(std::shared_ptr<const Store> store, uint64_t budget);

  // The bytes worth putting in one batch. Its last value may pass them.
  static uint64_t BatchBytes(uint64_t budget);

  const Store& store() const { return *store_; }
  // Returns how many values found no room.
  size_t Apply(std::span<const Write> writes, ByteSpan batch);
  void Erase(std::span<const Write> entries) const;

 private:
  struct Victim;

  size_t WriteAll(std::span<const Write> writes, ByteSpan batch);
  bool WriteOne(const lmdb::Transaction& transaction, const Write& write, ByteSpan batch);
  void WriteHeader(const lmdb::Transaction& transaction, Shelf shelf, const Key& key, uint64_t size) const;
  void Remove(const lmdb::Transaction& transaction, Shelf shelf, const Key& key) const;
  std::optional<Victim> ChooseVictim(const lmdb::Transaction& transaction);
  bool MakeRoom(const lmdb::Transaction& transaction, uint64_t bytes, bool spare_own);
  void Shrink(uint64_t target);

  const std::shared_ptr<const Store> store_;
  const lmdb::Environment& environment_;
  const uint64_t budget_;
  const uint64_t stamp_;  // When this writer began: marks the entries it has used.
  std::mt19937_64 random_;
};

}  // namespace tensormount
