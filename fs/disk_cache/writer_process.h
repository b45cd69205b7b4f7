#pragma once

#include <chrono>
#include <span>

#include "disk_cache/database_writer.h"
#include "disk_cache/writer_protocol.h"

namespace tensormount {

// Writes to the cache from a child process. Reading a damaged page can only fault, but LMDB changes a page in a copy
// on the heap, and a damaged one makes it write past that copy, where our blocks could lie. Values get their checksums
// before they cross, so nothing that goes wrong in the child can pass for data.
//
// The program's `main` must call RunCacheWriter. One thread at a time.
class WriterProcess {
 public:
  WriterProcess(const Path& folder, uint64_t budget, std::chrono::seconds patience = std::chrono::seconds(30));
  ~WriterProcess();
  WriterProcess(const WriterProcess&) = delete;
  WriterProcess& operator=(const WriterProcess&) = delete;

  // Takes about DatabaseWriter::BatchBytes, and returns how many values found no room. Once the child has outlasted
  // `patience`, this is a passing lmdb::Failure until it answers.
  size_t Apply(std::span<const Change> changes);
  void Erase(std::span<const Key> blocks);

 private:
  // Returns where the next value's records go.
  uint64_t AddRecords(uint64_t offset, const Key& key, ByteSpan value) const;
  size_t Ask(writer_protocol::Request::Job job, std::span<const DatabaseWriter::Write> writes, uint64_t offset);
  // Waits for the reply that is due, if one is.
  size_t AwaitReply(std::chrono::seconds patience);
  bool HasSpoken(std::chrono::seconds patience) const;
  // Returns its wait status.
  int EndChild();

  const std::chrono::seconds patience_;
  const File batch_;
  std::unique_ptr<const File> channel_;
  pid_t child_ = 0;
  bool is_reply_due_ = false;
};

}  // namespace tensormount
