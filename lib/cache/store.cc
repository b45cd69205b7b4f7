#include "cache/store.h"

#include <unistd.h>

#include <chrono>

namespace tensormount {
namespace {

using lmdb::Transaction;

// LMDB needs adjacent pages for a value. Pieces of one modest size keep free runs usable.
constexpr uint64_t kPieceSize = 256 * kKiB;
// Each cell has its own checksum, so that a read copies and checks little more than it was asked for.
constexpr uint64_t kCellSize = 16 * kKiB;
using CellSums = std::array<uint64_t, kPieceSize / kCellSize>;
constexpr uint64_t kLargestValue = 256 * kMiB;
constexpr uint64_t kLargestBatch = 2 * kMiB;  // Small enough to stay in the processor's cache on its way.
constexpr uint64_t kHeadroom = 64 * kMiB;

constexpr size_t kRecordKeySize = sizeof(Key) + 2;
constexpr int kEvictionSample = 16;
constexpr int kAdmitOneIn = 32;

// Record 0 of an entry is its header, and the pieces follow.
std::string RecordKey(const Key& key, uint64_t record) {
  return std::string(AsText(key)) + static_cast<char>(record >> 8) + static_cast<char>(record);
}

// `extent` starts on a cell. Visits its part of each piece.
void ForEachPiece(const Key& key, Extent extent, const auto& visit) {
  for (uint64_t number = extent.offset / kPieceSize; number * kPieceSize < extent.end(); ++number) {
    visit(RecordKey(key, 1 + number), extent.Overlap({number * kPieceSize, kPieceSize}));
  }
}

// Vouches for a value's size, and goes into each of its checksums, so that a sound cell in the wrong place fails too.
uint64_t SealOf(const Key& key, uint64_t size) { return FastHash(key, size); }

// The checksums of `cells`, which lie at `offset` in their value and within one piece.
CellSums SumsOf(ByteSpan cells, uint64_t offset, uint64_t seal) {
  CellSums sums{};
  for (uint64_t at = 0; at < cells.size(); at += kCellSize) {
    sums[at / kCellSize] = FastHash(cells.subspan(at, std::min(kCellSize, cells.size() - at))) ^ (seal + offset + at);
  }
  return sums;
}

// With a part-filled last page for each piece, and the tree's own growth.
uint64_t RoomFor(uint64_t size) { return size + DivideUp(size, kPieceSize) * getpagesize() + 16 * kKiB; }

// Freed pages can be reused only two commits later, so the map is larger than the budget.
uint64_t MapSize(uint64_t budget) { return budget + budget / 8 + kHeadroom; }

}  // namespace

struct Store::Header {
  uint64_t stamp;
  uint64_t size;
  uint64_t seal;
};

struct Store::Entry {
  Shelf shelf;
  Key key;
  uint64_t stamp;
};

Store::Store(const Path& file, uint64_t budget)
    : budget_(budget),
      stamp_(std::chrono::system_clock::now().time_since_epoch().count()),
      environment_(file, MapSize(budget)),
      random_(stamp_) {
  const auto open_tables = [&](Transaction::Mode mode) {
    Transaction transaction(environment_, mode);
    tables_ = {transaction.OpenTable("blocks"), transaction.OpenTable("notes")};
    transaction.Commit();
  };
  try {
    open_tables(Transaction::Mode::kRead);  // Does not wait for another mount's writer.
  } catch (const lmdb::Failure& failure) {
    if (failure.code() != MDB_NOTFOUND) throw;
    environment_.AsWriter([&] { open_tables(Transaction::Mode::kWrite); });
  }
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  for (const lmdb::Table table : tables_) transaction.Probe(table, kRecordKeySize);
  transaction.ProbeFreeList();
}

std::optional<Bytes> Store::Get(Shelf shelf, const Key& key, Extent part) const {
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  const std::optional<Header> header = ReadHeader(transaction, shelf, key);
  if (!header) return std::nullopt;
  part = part.Overlap({0, header->size});
  if (part.size == 0) return Bytes();
  const uint64_t start = part.offset / kCellSize * kCellSize;
  Buffer cells(std::min(RoundUp(part.end(), kCellSize), header->size) - start);
  ForEachPiece(key, {start, cells.size()}, [&](const std::string& record, Extent run) {
    const MutableByteSpan into = cells.span().subspan(run.offset - start, run.size);
    const uint64_t within = run.offset % kPieceSize;
    std::array<uint8_t, sizeof(CellSums)> stored{};
    const MutableByteSpan stored_sums(stored.data(), DivideUp(run.size, kCellSize) * sizeof(uint64_t));
    if (!transaction.Get(TableOf(shelf), record, within / kCellSize * sizeof(uint64_t), stored_sums) ||
        !transaction.Get(TableOf(shelf), record, sizeof(CellSums) + within, into) ||
        SumsOf(into, run.offset, header->seal) != std::bit_cast<CellSums>(stored)) {
      throw lmdb::Failure(MDB_CORRUPTED);
    }
  });
  return std::move(cells).Share().Part({part.offset - start, part.size});
}

bool Store::Prefetch(const Key& key) const {
  const Transaction transaction(environment_, Transaction::Mode::kRead);
  uint64_t record = 1;
  while (record <= kLargestValue / kPieceSize &&
         transaction.Prefetch(TableOf(Shelf::kBlocks), RecordKey(key, record))) {
    ++record;
  }
  return record > 1;
}

bool Store::Contains(Shelf shelf, const Key& key) const {
  return ReadHeader(Transaction(environment_, Transaction::Mode::kRead), shelf, key).has_value();
}

Store::Usage Store::Measure() const {
  return {BytesUsed(Transaction(environment_, Transaction::Mode::kRead)), static_cast<uint64_t>(FileStatus().st_size)};
}

void Store::Erase(std::span<const Key> blocks) const {
  constexpr size_t kPerTransaction = 64;
  for (size_t first = 0; first < blocks.size(); first += kPerTransaction) {
    environment_.AsWriter([&] {
      Transaction transaction(environment_, Transaction::Mode::kWrite);
      for (const Key& key : blocks.subspan(first, std::min(kPerTransaction, blocks.size() - first))) {
        Remove(transaction, Shelf::kBlocks, key);
      }
      transaction.Commit();
    });
  }
}

size_t Store::Apply(std::span<const Change> changes) {
  size_t refused = 0;
  environment_.AsWriter([&] { refused = WriteAll(changes); });
  return refused;
}

size_t Store::WriteAll(std::span<const Change> changes) {
  environment_.ForgetDeadReaders();
  Shrink(budget_);  // An earlier mount may have had a larger one.
  try {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    const auto refused = std::ranges::count_if(changes, [&](const Change& one) { return !Write(transaction, one); });
    transaction.Commit();
    return refused;
  } catch (const lmdb::Failure& failure) {
    if (failure.code() != MDB_MAP_FULL) throw;
  }
  // The free pages are too scattered, or a reader pins them.
  const uint64_t used = Measure().bytes;
  Shrink(used - std::min(used, batch_bytes()));
  return std::ranges::count_if(changes, [](const Change& change) { return change.value.has_value(); });
}

uint64_t Store::batch_bytes() const { return std::min(kLargestBatch, budget_ / 4); }

uint64_t Store::BytesUsed(const Transaction& transaction) const {
  return transaction.BytesUsed(TableOf(Shelf::kBlocks)) + transaction.BytesUsed(TableOf(Shelf::kNotes));
}

std::optional<Store::Header> Store::ReadHeader(const Transaction& transaction, Shelf shelf, const Key& key) const {
  std::array<uint8_t, sizeof(Header)> record{};
  if (!transaction.Get(TableOf(shelf), RecordKey(key, 0), 0, record)) return std::nullopt;
  const auto header = std::bit_cast<Header>(record);
  if (header.seal != SealOf(key, header.size)) throw lmdb::Failure(MDB_CORRUPTED);
  return header;
}

void Store::WriteHeader(const Transaction& transaction, Shelf shelf, const Key& key, Header header) const {
  transaction.Put(TableOf(shelf), RecordKey(key, 0), {std::bit_cast<std::array<uint8_t, sizeof header>>(header)});
}

bool Store::Write(const Transaction& transaction, const Change& change) {
  if (const std::optional<Header> header = ReadHeader(transaction, change.shelf, change.key)) {
    if (header->stamp < stamp_) {
      WriteHeader(transaction, change.shelf, change.key, {stamp_, header->size, header->seal});
    }
    return true;
  }
  if (!change.value) return true;
  const ByteSpan value = change.value->span();
  // If this process evicted its own blocks, a model larger than the cache would push out each block before its next
  // use. So it keeps them, and lets only a few newcomers in to follow a change of interest.
  const bool spare_own = change.shelf == Shelf::kBlocks && random_() % kAdmitOneIn != 0;
  if (value.size() > kLargestValue || !MakeRoom(transaction, RoomFor(value.size()), spare_own)) return false;
  const uint64_t seal = SealOf(change.key, value.size());
  WriteHeader(transaction, change.shelf, change.key, {stamp_, value.size(), seal});
  ForEachPiece(change.key, {0, value.size()}, [&](const std::string& record, Extent piece) {
    const ByteSpan cells = value.subspan(piece.offset, piece.size);
    const auto sums = std::bit_cast<std::array<uint8_t, sizeof(CellSums)>>(SumsOf(cells, piece.offset, seal));
    transaction.Put(TableOf(change.shelf), record, {sums, cells});
  });
  return true;
}

void Store::Remove(const Transaction& transaction, Shelf shelf, const Key& key) const {
  for (uint64_t record = 0; transaction.Erase(TableOf(shelf), RecordKey(key, record)); ++record) {
  }
}

// The least recently used of a few entries, other processes' first. Keys are hashes, so a seek is a random draw.
std::optional<Store::Entry> Store::ChooseVictim(const Transaction& transaction) {
  const bool notes_yield = transaction.BytesUsed(TableOf(Shelf::kNotes)) > budget_ / 2 ||
                           transaction.EntryCount(TableOf(Shelf::kBlocks)) == 0;
  const Shelf shelf = notes_yield ? Shelf::kNotes : Shelf::kBlocks;
  const auto rank = [&](uint64_t stamp) { return std::pair(stamp == stamp_, stamp); };
  std::optional<Entry> victim;
  for (int draw = 0; draw < kEvictionSample; ++draw) {
    std::string place;
    Append<uint64_t>(place, random_());
    std::optional<std::string> record = transaction.Seek(TableOf(shelf), place);
    if (!record) record = transaction.Seek(TableOf(shelf), "");
    if (!record) return std::nullopt;
    if (record->size() != kRecordKeySize) throw lmdb::Failure(MDB_CORRUPTED);
    const auto key = Load<Key>(record->data());
    const std::optional<Header> header = ReadHeader(transaction, shelf, key);
    if (!header) throw lmdb::Failure(MDB_CORRUPTED);
    if (!victim || rank(header->stamp) < rank(victim->stamp)) victim = {shelf, key, header->stamp};
  }
  return victim;
}

bool Store::MakeRoom(const Transaction& transaction, uint64_t bytes, bool spare_own) {
  if (bytes > budget_) return false;
  while (BytesUsed(transaction) + bytes > budget_) {
    const std::optional<Entry> victim = ChooseVictim(transaction);
    if (!victim || (spare_own && victim->shelf == Shelf::kBlocks && victim->stamp == stamp_)) return false;
    Remove(transaction, victim->shelf, victim->key);
  }
  return true;
}

// In small steps, because deleting needs free pages too.
void Store::Shrink(uint64_t target) {
  while (Measure().bytes > target) {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    for (int step = 0; step < 64 && BytesUsed(transaction) > target; ++step) {
      const std::optional<Entry> victim = ChooseVictim(transaction);
      if (!victim) throw lmdb::Failure(MDB_CORRUPTED);
      Remove(transaction, victim->shelf, victim->key);
    }
    transaction.Commit();
  }
}

}  // namespace tensormount
