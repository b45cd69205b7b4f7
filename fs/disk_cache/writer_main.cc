#include "disk_cache/writer_main.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "disk_cache/cache_folder.h"
#include "disk_cache/database_writer.h"
#include "disk_cache/fault_guard.h"
#include "disk_cache/writer_protocol.h"

namespace tensormount {
namespace {

using writer_protocol::kChannelDescriptor;
using writer_protocol::Reply;
using writer_protocol::Request;

class WriterSession {
 public:
  WriterSession(Path folder, uint64_t budget) : folder_(std::move(folder)), budget_(budget) {}

  Reply Answer(const Request& request) {
    Reply reply;
    try {
      reply.refused = Write(request);
    } catch (const lmdb::Failure& failure) {
      reply.lmdb_code = failure.code();
    } catch (const std::exception& failure) {
      std::string_view(failure.what()).copy(reply.other_failure.data(), reply.other_failure.size());
    }
    return reply;
  }

 private:
  size_t Write(const Request& request) {
    const Bytes batch = batch_.Map({0, request.writes_offset + request.write_count * sizeof(DatabaseWriter::Write)});
    const std::span writes(reinterpret_cast<const DatabaseWriter::Write*>(batch.data() + request.writes_offset),
                           request.write_count);
    if (request.job == Request::Job::kApply) return CurrentWriter().Apply(writes, batch.span());
    CurrentWriter().Erase(writes);
    return 0;
  }

  DatabaseWriter& CurrentWriter() {
    if (writer_ && !writer_->database().IsDeleted()) return *writer_;
    writer_.reset();
    return writer_.emplace(folder_.OpenToWrite(budget_), budget_);
  }

  const CacheFolder folder_;
  const uint64_t budget_;
  const File batch_{writer_protocol::kBatchDescriptor, "the writer's batch"};
  std::optional<DatabaseWriter> writer_;
};

// Closes the descriptors inherited from the parent. Otherwise this process would keep the parent's FUSE connection and
// other files open after the parent dies.
void CloseInheritedFiles() {
  std::vector<int> descriptors;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : descriptors) {
    if (descriptor > STDERR_FILENO) close(descriptor);
  }
}

}  // namespace

std::optional<int> RunCacheWriter(std::span<char*> argv) {
  if (argv.size() != 3 || argv[0] != writer_protocol::kProgramName) return std::nullopt;
  prctl(PR_SET_NAME, argv[0]);
  CloseInheritedFiles();
  ExitOnFaults(writer_protocol::kStatusOnDamage);
  WriterSession session(argv[1], ParseWhole(argv[2]).value_or(0));
  Request request{};
  while (TEMP_FAILURE_RETRY(recv(kChannelDescriptor, &request, sizeof request, 0)) == sizeof request) {
    const Reply reply = session.Answer(request);
    send(kChannelDescriptor, &reply, sizeof reply, MSG_NOSIGNAL);
  }
  return 0;
}

}  // namespace tensormount
