#include "pack/format/parity.h"

#include <isa-l/erasure_code.h>

#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace tensormount::pack {
namespace {

constexpr uint64_t kLargestCell = 64 * kKiB;
constexpr size_t kTableSize = 32;  // The bytes of lookup table that ISA-L needs for each coefficient.

// The coefficients form a Cauchy matrix, so every square submatrix is invertible.
uint8_t Coefficient(uint32_t row, uint32_t member) { return gf_inv((kCellsPerGroup + row) ^ member); }

std::vector<uint8_t> TablesFor(std::vector<uint8_t> coefficients, size_t rows) {
  std::vector<uint8_t> tables(coefficients.size() * kTableSize);
  ec_init_tables(static_cast<int>(coefficients.size() / rows), static_cast<int>(rows), coefficients.data(),
                 tables.data());
  return tables;
}

// An intact parity block, and the row of the coefficient matrix that produced it.
struct Equation {
  uint32_t row;
  Bytes record;
};

// Reconstructs the data cell `lost[0]` of a parity group. `lost` lists the group's damaged cells, and `equations` must
// have one entry for each of them. `members` holds the group's intact cells.
Bytes Solve(const std::vector<Equation>& equations, const std::vector<uint32_t>& lost,
            const std::vector<std::optional<Bytes>>& members, size_t size) {
  const size_t count = lost.size();
  std::vector<uint8_t> square;
  for (size_t e = 0; e < count; ++e) {
    for (const uint32_t member : lost) square.push_back(Coefficient(equations[e].row, member));
  }
  std::vector<uint8_t> inverse(square.size());
  gf_invert_matrix(square.data(), inverse.data(), static_cast<int>(count));

  std::vector<uint8_t> weights(inverse.data(), inverse.data() + count);
  std::vector<uint8_t*> inputs;
  for (size_t e = 0; e < count; ++e) inputs.push_back(const_cast<uint8_t*>(equations[e].record.data()));
  for (uint32_t member = 0; member < kCellsPerGroup; ++member) {
    if (!members[member]) continue;
    uint8_t weight = 0;
    for (size_t e = 0; e < count; ++e) weight ^= gf_mul(weights[e], Coefficient(equations[e].row, member));
    weights.push_back(weight);
    inputs.push_back(const_cast<uint8_t*>(members[member]->data()));
  }
  Buffer out(size);
  uint8_t* output = out.data();
  ec_encode_data(static_cast<int>(size), kCellsPerGroup, 1, TablesFor(weights, 1).data(), inputs.data(), &output);
  return std::move(out).Share();
}

}  // namespace

ParityLayout::ParityLayout(uint64_t data_size, uint32_t percent)
    : data_size_(data_size),
      percent_(percent),
      groups_(std::max<uint64_t>(DivideUp(data_size, kCellsPerGroup * kLargestCell), 1)),
      cell_size_(RoundUp(DivideUp(data_size, kCellsPerGroup * groups_), 64)) {}

void ParityLayout::Encode(const Read& read, const std::function<void(uint64_t, ByteSpan)>& write) const {
  if (percent_ == 0) return;
  std::vector<uint8_t> matrix;
  for (uint32_t at = 0; at < percent_ * kCellsPerGroup; ++at)
    matrix.push_back(Coefficient(at / kCellsPerGroup, at % kCellsPerGroup));
  std::vector<uint8_t> tables = TablesFor(matrix, percent_);

  // Encode several parity groups at once. Their data cells are adjacent on disk, so each read is then long
  // and sequential.
  const uint64_t band = std::max<uint64_t>(8 * kMiB / kLargestCell / percent_, 1);
  for (uint64_t first = 0; first < groups_; first += band) {
    const uint64_t count = std::min(band, groups_ - first);
    std::vector<uint8_t> records(percent_ * count * record_size());
    const auto record = [&](uint32_t row, uint64_t group) { return &records[(row * count + group) * record_size()]; };
    for (uint32_t member = 0; member < kCellsPerGroup; ++member) {
      const Bytes cells = ReadCells(member * groups_ + first, count, read);
      for (uint64_t group = 0; group < count; ++group) {
        const ByteSpan cell = cells.span().subspan(group * cell_size_, cell_size_);
        const uint64_t hash = FastHash(cell);
        std::vector<uint8_t*> sums;
        for (uint32_t row = 0; row < percent_; ++row) {
          uint8_t* const sum = record(row, group);
          sums.push_back(sum);
          StoreAt<uint64_t>(sum + cell_size_ + member * sizeof hash, hash);
        }
        ec_encode_data_update(static_cast<int>(cell_size_), kCellsPerGroup, static_cast<int>(percent_),
                              static_cast<int>(member), tables.data(), const_cast<uint8_t*>(cell.data()), sums.data());
      }
    }
    for (uint32_t row = 0; row < percent_; ++row) {
      const uint64_t hashed = record_size() - sizeof(uint64_t);
      for (uint64_t group = 0; group < count; ++group) {
        StoreAt<uint64_t>(record(row, group) + hashed,
                          FastHash({record(row, group), hashed}, row * groups_ + first + group));
      }
      write(RecordAt(row * groups_ + first).offset, {record(row, 0), count * record_size()});
    }
  }
}

std::optional<Bytes> ParityLayout::Heal(Extent extent, const Read& read) const {
  if (percent_ == 0 || !extent.FitsIn(data_size_)) return std::nullopt;
  Buffer out(extent.size);
  for (uint64_t cell = extent.offset / cell_size_; cell * cell_size_ < extent.end(); ++cell) {
    const std::optional<Bytes> bytes = HealCell(cell, read);
    if (!bytes) return std::nullopt;
    const Extent part = extent.Overlap({cell * cell_size_, cell_size_});
    std::copy_n(bytes->data() + part.offset % cell_size_, part.size, out.data() + (part.offset - extent.offset));
  }
  return std::move(out).Share();
}

bool ParityLayout::Covers(std::span<const Extent> lost) const {
  uint64_t total = 0;
  for (const Extent extent : lost) total += extent.size;
  // Give up if more bytes are lost than there are bytes of parity. This also limits how long the loops below can run.
  if (total > size()) return false;
  std::vector<uint32_t> losses(groups_);
  const auto count = [&](Extent within, uint64_t unit) {
    uint64_t next = 0;
    for (const Extent extent : lost) {
      const Extent part = extent.Overlap(within);
      if (part.size == 0) continue;
      next = std::max(next, (part.offset - within.offset) / unit);
      for (; within.offset + next * unit < part.end(); ++next) ++losses[next % groups_];
    }
  };
  count({0, data_size_}, cell_size_);
  count({data_size_, size()}, record_size());
  return std::ranges::max(losses) <= percent_;
}

std::optional<Bytes> ParityLayout::ReadRecord(uint64_t record, const Read& read) const {
  std::optional<Bytes> bytes = UnlessDamaged([&] { return read(RecordAt(record)); });
  const uint64_t hashed = record_size() - sizeof(uint64_t);
  if (bytes && FastHash(bytes->span().first(hashed), record) != Load<uint64_t>(bytes->data() + hashed)) bytes.reset();
  return bytes;
}

Bytes ParityLayout::ReadCells(uint64_t first, uint64_t count, const Read& read) const {
  const Extent present = Extent{first * cell_size_, count * cell_size_}.Overlap({0, data_size_});
  if (present.size == count * cell_size_) return read(present);
  std::string padded(present.size > 0 ? read(present).text() : "");
  padded.resize(count * cell_size_);
  return Bytes(std::move(padded));
}

std::optional<Bytes> ParityLayout::HealCell(uint64_t cell, const Read& read) const {
  const uint64_t group = cell % groups_;
  std::vector<Equation> equations;
  uint32_t row = 0;
  const auto find_equations = [&](size_t count) {
    for (; row < percent_ && equations.size() < count; ++row) {
      if (std::optional<Bytes> record = ReadRecord(row * groups_ + group, read)) equations.push_back({row, *record});
    }
    return equations.size() >= count;
  };
  const auto read_member = [&](uint32_t member) {
    std::optional<Bytes> bytes = UnlessDamaged([&] { return ReadCells(member * groups_ + group, 1, read); });
    // Each parity block also stores the hashes of its group's data cells. If no parity block is intact, this cell
    // cannot be verified, so return it as it is. The checksum of the chunk being repaired will catch any damage.
    if (!bytes || equations.empty()) return bytes;
    const auto hash = Load<uint64_t>(equations.front().record.data() + cell_size_ + member * sizeof(uint64_t));
    return FastHash(bytes->span()) == hash ? bytes : std::nullopt;
  };

  find_equations(1);
  if (std::optional<Bytes> sound = read_member(cell / groups_)) return sound;
  std::vector<std::optional<Bytes>> members(kCellsPerGroup);
  std::vector<uint32_t> lost = {static_cast<uint32_t>(cell / groups_)};
  for (uint32_t member = 0; member < kCellsPerGroup && find_equations(lost.size()); ++member) {
    if (member == lost.front()) continue;
    members[member] = read_member(member);
    if (!members[member]) lost.push_back(member);
  }
  if (!find_equations(lost.size())) return std::nullopt;
  return Solve(equations, lost, members, cell_size_);
}

}  // namespace tensormount::pack
