#pragma once

// Reed-Solomon parity for a pack. All offsets are in the pack's "stream", which is the payloads of its shards
// joined in order.

#include <functional>
#include <optional>
#include <span>

#include "base/bytes.h"

namespace tensormount::pack {

// The data is cut into equal cells, and parity is computed for groups of this many cells. The number is 100 so that P
// percent of parity means exactly P parity blocks ("records") for each group.
inline constexpr uint32_t kCellsPerGroup = 100;

class ParityLayout {
 public:
  ParityLayout(uint64_t data_size, uint32_t percent);

  uint64_t record_count() const { return percent_ * groups_; }
  uint64_t size() const { return record_count() * record_size(); }

  // Reads a range of the pack's concatenated payloads. Throws an Error whose kind is in kDamage if any of the range
  // cannot be read.
  using Read = std::function<Bytes(Extent)>;

  // Computes the parity, reading the data once and in bounded memory. Passes each run of parity, with its
  // offset, to `write`.
  void Encode(const Read& read, const std::function<void(uint64_t offset, ByteSpan)>& write) const;
  // Reconstructs `extent` from parity. Returns nullopt if there is too much damage.
  std::optional<Bytes> Heal(Extent extent, const Read& read) const;
  // Whether the parity could reconstruct all of the `lost` ranges, assuming that nothing else is damaged.
  bool Covers(std::span<const Extent> lost) const;
  bool IsSound(uint64_t record, const Read& read) const { return ReadRecord(record, read).has_value(); }
  Extent RecordAt(uint64_t record) const { return {data_size_ + record * record_size(), record_size()}; }

 private:
  uint64_t record_size() const { return cell_size_ + (kCellsPerGroup + 1) * sizeof(uint64_t); }
  std::optional<Bytes> ReadRecord(uint64_t record, const Read& read) const;
  Bytes ReadCells(uint64_t first, uint64_t count, const Read& read) const;
  std::optional<Bytes> HealCell(uint64_t cell, const Read& read) const;

  uint64_t data_size_;
  uint32_t percent_;
  uint64_t groups_;
  uint64_t cell_size_;
};

}  // namespace tensormount::pack
