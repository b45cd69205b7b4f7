#pragma once

#include <optional>

#include "base/bytes.h"
#include "cache/key.h"

namespace tensormount {

// Notes (passed checks, seek points, tables of contents) are small and save much, so they outlive blocks.
enum class Table { kBlocks, kNotes };

struct Change {
  Table table;
  Key key;
  std::optional<Bytes> value;  // None: only marks the entry as used.
};

// Where values outlive the process. The application supplies it. It may forget anything at any time, but never fails
// and never returns other bytes than it was given. Thread-safe.
class DiskCache {
 public:
  // Saves what is still queued.
  virtual ~DiskCache() = default;

  // What `part` covers of the value.
  virtual std::optional<Bytes> Get(Table table, const Key& key, Extent part) = 0;
  // Has the kernel bring a block in from the disk. False if there is none.
  virtual bool Prefetch(const Key& key) = 0;
  // A value still on its way to the disk. It searches the queue, so it is for what is costly to make again.
  virtual std::optional<Bytes> GetQueued(const Key& key) = 0;
  virtual bool Contains(Table table, const Key& key) = 0;
  // If the queue is full, waits for room or drops the change.
  virtual void Queue(Change change, bool wait) = 0;
  // Returns once the queue is empty.
  virtual void Flush() = 0;
};

}  // namespace tensormount
