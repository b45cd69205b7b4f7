#pragma once

// Reads the disk cache's LMDB database.

#include <array>
#include <optional>

#include "cache/disk_cache.h"
#include "disk_cache/entry.h"
#include "disk_cache/lmdb.h"

namespace tensormount {

// Checksummed values in one LMDB file. Any thread may read. Errors are thrown as lmdb::Failure.
class Database {
 public:
  struct Usage {
    uint64_t bytes = 0;
    uint64_t file_bytes = 0;
  };

  // Opens or creates the file, and checks its structure for damage.
  Database(const Path& file, uint64_t budget);

  // Returns the range `part` of the value. Each 16 KiB cell of a value has its own checksum, so only the cells that
  // overlap `part` are read and checked.
  std::optional<Bytes> Get(Table table, const Key& key, Extent part) const;
  // Asks the kernel to read a block into the page cache. Returns false if the block is not in the database.
  bool Prefetch(const Key& key) const;
  bool Contains(Table table, const Key& key) const;
  Usage Measure() const;
  // Returns how large the cache may grow: `budget`, reduced if necessary so that a tenth of the disk stays free. It is
  // never reduced below the cache's current size.
  uint64_t Affordable(uint64_t budget) const;
  bool IsDeleted() const { return environment_.FileStatus().st_nlink == 0; }
  bool Sync() const { return environment_.Sync(); }

 private:
  friend class DatabaseWriter;

  lmdb::TableId IdOf(Table table) const { return tables_.at(static_cast<size_t>(table)); }
  uint64_t BytesUsed(const lmdb::Transaction& transaction) const;
  std::optional<entry::Header> ReadHeader(const lmdb::Transaction& transaction, Table table, const Key& key) const;

  lmdb::Environment environment_;
  std::array<lmdb::TableId, 2> tables_{};
};

}  // namespace tensormount
