#pragma once

#include <array>
#include <optional>

#include "cache/entry.h"
#include "cache/lmdb.h"

namespace tensormount {

// Notes (passed checks, seek points, tables of contents) are small and save much, so they outlive blocks.
enum class Shelf { kBlocks, kNotes };

// Checksummed values in one LMDB file, for reading on any thread. Failures are lmdb::Failure.
class Store {
 public:
  struct Usage {
    uint64_t bytes = 0;
    uint64_t file_bytes = 0;
  };

  // Opens or creates the file, and probes it for damage.
  Store(const Path& file, uint64_t budget);

  // Reads and checks only what `part` covers of the value.
  std::optional<Bytes> Get(Shelf shelf, const Key& key, Extent part) const;
  // Has the kernel bring a block in from the disk. False if there is none.
  bool Prefetch(const Key& key) const;
  bool Contains(Shelf shelf, const Key& key) const;
  Usage Measure() const;
  bool IsDeleted() const { return environment_.FileStatus().st_nlink == 0; }
  bool Sync() const { return environment_.Sync(); }

 private:
  friend class StoreWriter;

  lmdb::Table TableOf(Shelf shelf) const { return tables_.at(static_cast<size_t>(shelf)); }
  uint64_t BytesUsed(const lmdb::Transaction& transaction) const;
  std::optional<entry::Header> ReadHeader(const lmdb::Transaction& transaction, Shelf shelf, const Key& key) const;

  lmdb::Environment environment_;
  std::array<lmdb::Table, 2> tables_{};
};

}  // namespace tensormount
