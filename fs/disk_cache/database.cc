#include "disk_cache/database.h"

namespace tensormount {
namespace {

using entry::kCellSize;
using entry::kPieceSize;
using lmdb::Transaction;

// LMDB's memory map must be larger than the cache's size budget. A freed page still takes up room for a while, because
// LMDB can reuse it only two commits later.
uint64_t MapSize(uint64_t budget) { return budget + budget / 8 + 64 * kMiB; }

}  // namespace

Database::Database(const Path& file, uint64_t budget) : environment_(file, MapSize(budget)) {
  const auto open_tables = [&](Transaction::Mode mode) {
    Transaction transaction(environment_, mode);
    tables_ = {transaction.OpenTable("blocks"), transaction.OpenTable("notes")};
    transaction.Commit();
  };
  // If the file is new, create its tables. All other writes happen in a child process, because writing to a damaged
  // database can corrupt memory. This write is safe, since a new file has no pages that could be damaged.
  if (environment_.LastPage() < lmdb::kHeaderPages) {
    environment_.AsWriter([&] { open_tables(Transaction::Mode::kWrite); });
  } else {
    open_tables(Transaction::Mode::kRead);
  }
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  for (const lmdb::TableId table : tables_) transaction.Probe(table, entry::kRecordKeySize);
  transaction.ProbeFreeList(environment_.LastPage());
}

std::optional<Bytes> Database::Get(Table table, const Key& key, Extent part) const {
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  const std::optional<entry::Header> header = ReadHeader(transaction, table, key);
  if (!header) return std::nullopt;
  part = part.Overlap({0, header->size});
  if (part.size == 0) return Bytes();
  const uint64_t start = part.offset / kCellSize * kCellSize;
  Buffer cells(std::min(RoundUp(part.end(), kCellSize), header->size) - start);
  entry::ForEachPiece(key, {start, cells.size()}, [&](const std::string& record, Extent run) {
    const MutableByteSpan into = cells.span().subspan(run.offset - start, run.size);
    const uint64_t within = run.offset % kPieceSize;
    entry::CellSums stored{};
    const MutableByteSpan stored_sums(stored.data(), DivideUp(run.size, kCellSize) * sizeof(uint64_t));
    if (!transaction.Get(IdOf(table), record, within / kCellSize * sizeof(uint64_t), stored_sums) ||
        !transaction.Get(IdOf(table), record, stored.size() + within, into) ||
        entry::SumsOf(into, run.offset, header->seal) != stored) {
      throw lmdb::Failure(MDB_CORRUPTED);
    }
  });
  return std::move(cells).Share().Part({part.offset - start, part.size});
}

bool Database::Prefetch(const Key& key) const {
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  uint64_t record = 1;
  while (record <= entry::kLargestValue / kPieceSize &&
         transaction.Prefetch(IdOf(Table::kBlocks), entry::RecordKey(key, record))) {
    ++record;
  }
  return record > 1;
}

bool Database::Contains(Table table, const Key& key) const {
  return ReadHeader(Transaction(environment_, Transaction::Mode::kRead), table, key).has_value();
}

Database::Usage Database::Measure() const {
  return {BytesUsed(Transaction(environment_, Transaction::Mode::kRead)),
          static_cast<uint64_t>(environment_.FileStatus().st_size)};
}

uint64_t Database::Affordable(uint64_t budget) const {
  constexpr uint64_t kCopiedOnWrite = 16 * kMiB;
  const struct statvfs disk = environment_.DiskStatus();
  if (disk.f_blocks == 0) return budget;
  const uint64_t spare = (disk.f_bavail - std::min(disk.f_bavail, disk.f_blocks / 10)) * disk.f_frsize;
  const Usage usage = Measure();
  const uint64_t room = (usage.file_bytes + spare) / 9 * 8;
  return std::min(budget, std::max(usage.bytes, room - std::min(room, kCopiedOnWrite)));
}

uint64_t Database::BytesUsed(const Transaction& transaction) const {
  return transaction.BytesUsed(IdOf(Table::kBlocks)) + transaction.BytesUsed(IdOf(Table::kNotes));
}

std::optional<entry::Header> Database::ReadHeader(const Transaction& transaction, Table table, const Key& key) const {
  std::array<uint8_t, sizeof(entry::Header)> record{};
  if (!transaction.Get(IdOf(table), entry::RecordKey(key, 0), 0, record)) return std::nullopt;
  const auto header = std::bit_cast<entry::Header>(record);
  if (header.seal != entry::SealOf(key, header.size)) throw lmdb::Failure(MDB_CORRUPTED);
  return header;
}

}  // namespace tensormount
