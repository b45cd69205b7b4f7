#pragma once

// The interface of the persistent cache.

#include <optional>

#include "base/bytes.h"
#include "cache/key.h"

namespace tensormount {

// The cache has two tables: decoded blocks, and "notes". A note is a small result, such as a passed checksum, a seek
// point or a table of contents. Notes save much more work per byte than blocks, so blocks are normally evicted first.
enum class Table { kBlocks, kNotes };

struct Change {
  Table table;
  Key key;
  std::optional<Bytes> value;  // If absent, the change only marks the entry as recently used.
};

// A persistent key-value cache, implemented by the application. It may drop any entry at any time, but it never fails
// and never returns bytes other than those that were stored. Thread-safe.
class DiskCache {
 public:
  // Writes any changes that are still queued.
  virtual ~DiskCache() = default;

  // Returns the bytes of the value that lie within `part`, or nullopt if the key is absent.
  virtual std::optional<Bytes> Get(Table table, const Key& key, Extent part) = 0;
  // Asks the kernel to read a block ahead from disk. Returns false if the block is not in the cache.
  virtual bool Prefetch(const Key& key) = 0;
  // Returns a value that is still in the write queue. This searches the queue, so use it only for values that are
  // expensive to recompute.
  virtual std::optional<Bytes> GetQueued(const Key& key) = 0;
  virtual bool Contains(Table table, const Key& key) = 0;
  // Queues a write. If the queue is full, waits for room if `wait` is set, and otherwise drops the change.
  virtual void Queue(Change change, bool wait) = 0;
  // Returns once the queue is empty.
  virtual void Flush() = 0;
};

}  // namespace tensormount
