#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/bytes.h"

// Reed-Solomon over a pack's stream. Positions are all in that stream.
namespace tensormount::pack {

// Of each group. So a percentage is a number of records.
inline constexpr uint32_t kMembers = 100;

class ParityLayout {
 public:
  ParityLayout(uint64_t data_size, uint32_t percent);

  uint64_t record_count() const { return percent_ * groups_; }
  uint64_t size() const { return record_count() * record_size(); }

  // Throws damage if it cannot read all of the extent.
  using Read = std::function<Bytes(Extent)>;

  // Reads the data once, in bounded memory, and hands over every record.
  void Encode(const Read& read, const std::function<void(uint64_t offset, ByteSpan)>& write) const;
  // None if too much else is damaged.
  std::optional<Bytes> Heal(Extent extent, const Read& read) const;
  // Whether losing all of these, and nothing else, could be healed.
  bool Covers(std::span<const Extent> lost) const;
  bool IsSound(uint64_t record, const Read& read) const { return ReadRecord(record, read).has_value(); }
  Extent RecordAt(uint64_t record) const { return {data_size_ + record * record_size(), record_size()}; }

 private:
  uint64_t record_size() const { return cell_size_ + (kMembers + 1) * sizeof(uint64_t); }
  std::optional<Bytes> ReadRecord(uint64_t record, const Read& read) const;
  Bytes ReadCells(uint64_t first, uint64_t count, const Read& read) const;
  std::optional<Bytes> HealCell(uint64_t cell, const Read& read) const;

  uint64_t data_size_;
  uint32_t percent_;
  uint64_t groups_;
  uint64_t cell_size_;
};

}  // namespace tensormount::pack
