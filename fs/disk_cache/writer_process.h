#pragma once

// Writes to the disk cache from a child process, to contain the effects of a damaged database.

#include <chrono>
#include <span>

#include "disk_cache/database_writer.h"
#include "disk_cache/writer_protocol.h"

namespace tensormount {

// Reading a damaged LMDB page can at worst raise a signal, which we catch. Writing is more dangerous. LMDB copies a
// page to the heap to modify it, and a damaged page can make it write past the end of that copy, perhaps into decoded
// model data. So all writes happen in a child process. Values are checksummed before they are sent to the child, so a
// later read detects any value that the child corrupts.
//
// The program's `main` must call RunCacheWriter. Only one thread may use an instance at a time.
class WriterProcess {
 public:
  WriterProcess(const Path& folder, uint64_t budget, std::chrono::seconds timeout = std::chrono::seconds(30));
  ~WriterProcess();
  WriterProcess(const WriterProcess&) = delete;
  WriterProcess& operator=(const WriterProcess&) = delete;

  // Writes `changes`, which should total about DatabaseWriter::BatchBytes. Returns how many values were not stored for
  // lack of space. Throws a transient lmdb::Failure if the child does not reply within `timeout`. Later calls then also
  // throw, until the late reply arrives.
  size_t Apply(std::span<const Change> changes);
  void Erase(std::span<const Key> blocks);

 private:
  // Writes the value's LMDB records at `offset` in the batch file that the child reads. Returns the next free offset.
  uint64_t AddRecords(uint64_t offset, const Key& key, ByteSpan value) const;
  size_t Ask(writer_protocol::Request::Job job, std::span<const DatabaseWriter::Write> writes, uint64_t offset);
  // If a request is unanswered, waits for its reply, and returns how many values the child did not store.
  size_t ReceivePendingReply(std::chrono::seconds timeout);
  // Returns whether the socket to the child became readable within `timeout`.
  bool WaitForReply(std::chrono::seconds timeout) const;
  // Kills the child, and returns its wait status.
  int EndChild();

  const std::chrono::seconds timeout_;
  const File batch_;
  std::unique_ptr<const File> channel_;
  pid_t child_ = 0;
  bool is_reply_due_ = false;
};

}  // namespace tensormount
