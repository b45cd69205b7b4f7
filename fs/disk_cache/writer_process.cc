#include "disk_cache/writer_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/spawn.h"
#include "base/threads.h"

namespace tensormount {
namespace {

using writer_protocol::Reply;
using writer_protocol::Request;
using Write = DatabaseWriter::Write;
using namespace std::chrono_literals;

constexpr const char* kName = "the cache's writer";
constexpr uint64_t kLargestKeptBatch = 8 * kMiB;

// Starts the writer process. The writer blocks termination signals, and exits only when its socket to the parent
// closes. If both processes get SIGTERM, the writer therefore stays alive to save the parent's queued blocks. The
// writer also has its own process group, so that Ctrl-Z cannot suspend it while it holds LMDB's lock.
pid_t SpawnWriter(const Path& folder, uint64_t budget, const File& batch, const File& channel) {
  return Spawn({std::string(writer_protocol::kProgramName), folder, std::to_string(budget)},
               {.program = "/proc/self/exe",
                .descriptors = {{writer_protocol::kBatchDescriptor, batch.descriptor()},
                                {writer_protocol::kChannelDescriptor, channel.descriptor()}},
                .discards_stderr = true,
                .blocked_signals = TerminationSignals(),
                .starts_process_group = true});
}

}  // namespace

WriterProcess::WriterProcess(const Path& folder, uint64_t budget, std::chrono::seconds timeout)
    : timeout_(timeout), batch_(memfd_create("cache-batch", MFD_CLOEXEC), kName) {
  std::array<int, 2> ends{};
  if (batch_.descriptor() < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw SystemError(kName, "start it");
  }
  channel_ = std::make_unique<const File>(ends[0], kName);
  child_ = SpawnWriter(folder, budget, batch_, File(ends[1], kName));
}

WriterProcess::~WriterProcess() {
  shutdown(channel_->descriptor(), SHUT_WR);
  // Wait for the writer to close its socket, which it does after closing the database.
  if (!is_reply_due_) WaitForReply(timeout_);
  EndChild();
}

size_t WriterProcess::Apply(std::span<const Change> changes) {
  ReceivePendingReply(0s);
  std::vector<Write> writes;
  uint64_t offset = 0;
  for (const auto& [table, key, value] : changes) {
    if (!value) {
      writes.push_back({key, table, Write::Kind::kMarkAsUsed, 0, 0});
    } else if (value->size() <= entry::kLargestValue) {
      writes.push_back({key, table, Write::Kind::kAdd, value->size(), offset});
      offset = AddRecords(offset, key, value->span());
    }
  }
  return changes.size() - writes.size() + Ask(Request::Job::kApply, writes, offset);
}

// Erases in small transactions. LMDB is copy-on-write, so even a deletion needs free pages until it is committed.
void WriterProcess::Erase(std::span<const Key> blocks) {
  ReceivePendingReply(0s);
  std::vector<Write> step;
  for (const Key& key : blocks) {
    step.push_back({key, Table::kBlocks, {}, 0, 0});
    if (step.size() == 64 || &key == &blocks.back()) Ask(Request::Job::kErase, std::exchange(step, {}), 0);
  }
}

uint64_t WriterProcess::AddRecords(uint64_t offset, const Key& key, ByteSpan value) const {
  const uint64_t seal = entry::SealOf(key, value.size());
  entry::ForEachPiece(key, {0, value.size()}, [&](const std::string&, Extent piece) {
    const ByteSpan cells = value.subspan(piece.offset, piece.size);
    const entry::CellSums sums = entry::SumsOf(cells, piece.offset, seal);
    batch_.WriteAt(offset, sums);
    batch_.WriteAt(offset + sums.size(), cells);
    offset += sums.size() + cells.size();
  });
  return offset;
}

size_t WriterProcess::Ask(Request::Job job, std::span<const Write> writes, uint64_t offset) {
  const Request request = {job, RoundUp(offset, alignof(Write)), writes.size()};
  batch_.WriteAt(request.writes_offset, {reinterpret_cast<const uint8_t*>(writes.data()), writes.size_bytes()});
  // Ignore a failure to send: if the writer has died, waiting for the reply reports that.
  send(channel_->descriptor(), &request, sizeof request, MSG_NOSIGNAL);
  is_reply_due_ = true;
  const size_t refused = ReceivePendingReply(timeout_);
  if (offset > kLargestKeptBatch && ftruncate(batch_.descriptor(), 0) != 0) throw SystemError(kName, "clear its batch");
  return refused;
}

size_t WriterProcess::ReceivePendingReply(std::chrono::seconds timeout) {
  if (!is_reply_due_) return 0;
  if (!WaitForReply(timeout)) throw lmdb::Failure(EWOULDBLOCK);
  is_reply_due_ = false;
  Reply reply;
  if (recv(channel_->descriptor(), &reply, sizeof reply, 0) != sizeof reply) {
    const int status = EndChild();
    if (WIFEXITED(status) && WEXITSTATUS(status) == writer_protocol::kStatusOnDamage) {
      throw lmdb::Failure(MDB_CORRUPTED);
    }
    throw Error(kTemporary, kName, "its process has ended", "try again");
  }
  if (reply.lmdb_code != 0) throw lmdb::Failure(reply.lmdb_code);
  reply.other_failure.back() = '\0';
  if (reply.other_failure.front() != '\0') throw std::runtime_error(reply.other_failure.data());
  return reply.refused;
}

bool WriterProcess::WaitForReply(std::chrono::seconds timeout) const {
  pollfd wanted = {channel_->descriptor(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, static_cast<int>(timeout / 1ms))) > 0;
}

int WriterProcess::EndChild() {
  int status = 0;
  if (const pid_t child = std::exchange(child_, 0); child != 0) {
    kill(child, SIGKILL);  // If the child is already exiting, waitpid still reports its own exit status.
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  }
  return status;
}

}  // namespace tensormount
