#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// What passes between a WriterProcess and the process it starts, which is the same program under another name.
namespace tensormount::writer_protocol {

// Its arguments are the cache's folder and budget.
inline constexpr std::string_view kProgramName = "tensormount-cache-writer";
inline constexpr int kBatchDescriptor = 0;
inline constexpr int kChannelDescriptor = 1;
inline constexpr int kStatusOnDamage = 99;

// The batch holds records, and then an array of DatabaseWriter::Write.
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
