#pragma once

// Writes to the disk cache from a child process, to contain the effects of a damaged database.

#include <chrono>
#include <span>

#include "disk_cache/database_writer.h"
#include "disk_cache/writer_protocol.h"

namespace tensormount {

// Reading a damaged page can only cause a fault. But LMDB modifies a page in a copy on the heap, and a damaged page
// makes it write past that copy, where the parent's decoded blocks could be. So writes happen in a child process.
// Values are checksummed before they are sent to the child, so anything that it corrupts is detected when it is read.
//
// The program's `main` must call RunCacheWriter. Only one thread may use an instance at a time.
class WriterProcess {
 public:
  WriterProcess(const Path& folder, uint64_t budget, std::chrono::seconds timeout = std::chrono::seconds(30));
  ~WriterProcess();
  WriterProcess(const WriterProcess&) = delete;
  WriterProcess& operator=(const WriterProcess&) = delete;

  // Writes a batch of about DatabaseWriter::BatchBytes, and returns how many values were not stored for lack of space.
  // If the child does not reply within `timeout`, this throws a transient lmdb::Failure, as does every later call
  // until the reply arrives.
  size_t Apply(std::span<const Change> changes);
  void Erase(std::span<const Key> blocks);

 private:
  // Writes the value's records into the batch at `offset`, and returns the offset for the next value.
  uint64_t AddRecords(uint64_t offset, const Key& key, ByteSpan value) const;
  size_t Ask(writer_protocol::Request::Job job, std::span<const DatabaseWriter::Write> writes, uint64_t offset);
  // If a request is unanswered, waits for its reply, and returns how many values the child did not store.
  size_t ReceivePendingReply(std::chrono::seconds timeout);
  // Returns whether the channel became readable within `timeout`.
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
