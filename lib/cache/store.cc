#include "cache/store.h"

namespace tensormount {
namespace {

using entry::kCellSize;
using entry::kPieceSize;
using lmdb::Transaction;

// Freed pages can be reused only two commits later, so the map is larger than the budget.
uint64_t MapSize(uint64_t budget) { return budget + budget / 8 + 64 * kMiB; }

}  // namespace

Store::Store(const Path& file, uint64_t budget) : environment_(file, MapSize(budget)) {
  const auto open_tables = [&](Transaction::Mode mode) {
    Transaction transaction(environment_, mode);
    tables_ = {transaction.OpenTable("blocks"), transaction.OpenTable("notes")};
    transaction.Commit();
  };
  // The one write outside the writer's process. It is safe because there are no pages yet to be damaged.
  if (environment_.LastPage() < lmdb::kHeaderPages) {
    environment_.AsWriter([&] { open_tables(Transaction::Mode::kWrite); });
  } else {
    open_tables(Transaction::Mode::kRead);
  }
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  for (const lmdb::Table table : tables_) transaction.Probe(table, entry::kRecordKeySize);
  transaction.ProbeFreeList(environment_.LastPage());
}

std::optional<Bytes> Store::Get(Shelf shelf, const Key& key, Extent part) const {
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  const std::optional<entry::Header> header = ReadHeader(transaction, shelf, key);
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
    if (!transaction.Get(TableOf(shelf), record, within / kCellSize * sizeof(uint64_t), stored_sums) ||
        !transaction.Get(TableOf(shelf), record, stored.size() + within, into) ||
        entry::SumsOf(into, run.offset, header->seal) != stored) {
      throw lmdb::Failure(MDB_CORRUPTED);
    }
  });
  return std::move(cells).Share().Part({part.offset - start, part.size});
}

bool Store::Prefetch(const Key& key) const {
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  uint64_t record = 1;
  while (record <= entry::kLargestValue / kPieceSize &&
         transaction.Prefetch(TableOf(Shelf::kBlocks), entry::RecordKey(key, record))) {
    ++record;
  }
  return record > 1;
}

bool Store::Contains(Shelf shelf, const Key& key) const {
  return ReadHeader(Transaction(environment_, Transaction::Mode::kRead), shelf, key).has_value();
}

Store::Usage Store::Measure() const {
  return {BytesUsed(Transaction(environment_, Transaction::Mode::kRead)),
          static_cast<uint64_t>(environment_.FileStatus().st_size)};
}

uint64_t Store::BytesUsed(const Transaction& transaction) const {
  return transaction.BytesUsed(TableOf(Shelf::kBlocks)) + transaction.BytesUsed(TableOf(Shelf::kNotes));
}

std::optional<entry::Header> Store::ReadHeader(const Transaction& transaction, Shelf shelf, const Key& key) const {
  std::array<uint8_t, sizeof(entry::Header)> record{};
  if (!transaction.Get(TableOf(shelf), entry::RecordKey(key, 0), 0, record)) return std::nullopt;
  const auto header = std::bit_cast<entry::Header>(record);
  if (header.seal != entry::SealOf(key, header.size)) throw lmdb::Failure(MDB_CORRUPTED);
  return header;
}

}  // namespace tensormount
