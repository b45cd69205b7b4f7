#pragma once

#include <array>
#include <optional>
#include <random>
#include <span>

#include "cache/key.h"
#include "cache/lmdb.h"

namespace tensormount {

// Notes (passed checks, seek points, tables of contents) are small and save much, so they outlive blocks.
enum class Shelf { kBlocks, kNotes };

// Checksummed values in one LMDB file, kept within a budget. Failures are lmdb::Failure. docs/cache.md has the layout.
class Store {
 public:
  struct Change {
    Shelf shelf;
    Key key;
    std::optional<Bytes> value;  // None: only marks the entry as used.
  };
  struct Usage {
    uint64_t bytes = 0;
    uint64_t file_bytes = 0;
  };

  // Opens or creates the file, and probes it for damage.
  Store(const Path& file, uint64_t budget);

  // Any thread.
  // Reads and checks only what `part` covers of the value.
  std::optional<Bytes> Get(Shelf shelf, const Key& key, Extent part) const;
  // Has the kernel bring a block in from the disk. False if there is none.
  bool Prefetch(const Key& key) const;
  bool Contains(Shelf shelf, const Key& key) const;
  Usage Measure() const;
  struct stat FileStatus() const {
    return environment_.FileStatus();
  }
  bool Sync() const { return environment_.Sync(); }
  void Erase(std::span<const Key> blocks) const;

  // One thread at a time, with no more than batch_bytes() and one value. Returns how many values found no room.
  size_t Apply(std::span<const Change> changes);
  uint64_t batch_bytes() const;

 private:
  struct Header;
  struct Entry;

  lmdb::Table TableOf(Shelf shelf) const { return tables_.at(static_cast<size_t>(shelf)); }
  uint64_t BytesUsed(const lmdb::Transaction& transaction) const;
  std::optional<Header> ReadHeader(const lmdb::Transaction& transaction, Shelf shelf, const Key& key) const;
  void WriteHeader(const lmdb::Transaction& transaction, Shelf shelf, const Key& key, Header header) const;
  size_t WriteAll(std::span<const Change> changes);
  bool Write(const lmdb::Transaction& transaction, const Change& change);
  void Remove(const lmdb::Transaction& transaction, Shelf shelf, const Key& key) const;
  std::optional<Entry> ChooseVictim(const lmdb::Transaction& transaction);
  bool MakeRoom(const lmdb::Transaction& transaction, uint64_t bytes, bool spare_own);
  void Shrink(uint64_t target);

  const uint64_t budget_;
  const uint64_t stamp_;  // When this process opened the file: marks the entries it has used.
  lmdb::Environment environment_;
  std::array<lmdb::Table, 2> tables_{};
  std::mt19937_64 random_;
};

}  // namespace tensormount
