#pragma once

// The messages between a WriterProcess and its child, which is the same program started under another name.

#include <array>
#include <cstdint>
#include <string_view>

namespace tensormount::writer_protocol {

// The child's argv[0]. Its two arguments are the cache's directory and its size budget.
inline constexpr std::string_view kProgramName = "tensormount-cache-writer";
inline constexpr int kBatchDescriptor = 0;
inline constexpr int kChannelDescriptor = 1;
inline constexpr int kStatusOnDamage = 99;

// A request from the parent to the child. The data is in a shared "batch" file: first the LMDB records to write, and
// then an array of `write_count` DatabaseWriter::Write at `writes_offset`.
struct Request {
  enum class Job : uint64_t { kApply, kErase } job;
  uint64_t writes_offset;
  uint64_t write_count;
};

struct Reply {
  uint64_t refused = 0;
  int lmdb_code = 0;
  std::array<char, 1020> other_failure{};
};

}  // namespace tensormount::writer_protocol
