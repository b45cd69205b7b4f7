#include "disk_cache/database_writer.h"

#include <unistd.h>

#include <chrono>

namespace tensormount {
namespace {

using lmdb::Transaction;

constexpr uint64_t kLargestBatch = 2 * kMiB;  // A batch this small stays in the CPU cache while it is copied.
constexpr int kEvictionSample = 16;
constexpr int kAdmitOneIn = 32;

// Estimates the space that a value takes in the database. It allows for a partly filled last page in each of the
// value's records, and for growth of the B-tree.
uint64_t RoomFor(uint64_t size) { return size + DivideUp(size, entry::kPieceSize) * getpagesize() + 16 * kKiB; }

}  // namespace

struct DatabaseWriter::EvictionCandidate {
  Table table;
  Key key;
  uint64_t stamp;
};

DatabaseWriter::DatabaseWriter(std::shared_ptr<const Database> database, uint64_t budget)
    : database_(std::move(database)),
      environment_(database_->environment_),
      limit_(budget),
      budget_(budget),
      stamp_(std::chrono::system_clock::now().time_since_epoch().count()),
      random_(stamp_) {}

uint64_t DatabaseWriter::BatchBytes(uint64_t budget) { return std::min(kLargestBatch, budget / 4); }

size_t DatabaseWriter::Apply(std::span<const Write> writes, ByteSpan batch) {
  size_t refused = 0;
  environment_.AsWriter([&] { refused = WriteAll(writes, batch); });
  return refused;
}

void DatabaseWriter::Erase(std::span<const Write> entries) const {
  environment_.AsWriter([&] {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    for (const Write& one : entries) Remove(transaction, one.table, one.key);
    transaction.Commit();
  });
}

size_t DatabaseWriter::WriteAll(std::span<const Write> writes, ByteSpan batch) {
  environment_.ForgetDeadReaders();
  budget_ = database_->Affordable(limit_);
  EvictDownTo(budget_);  // An earlier mount may have had a larger budget.
  try {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    const auto is_refused = [&](const Write& write) { return !WriteOne(transaction, write, batch); };
    const auto refused = std::ranges::count_if(writes, is_refused);
    transaction.Commit();
    return refused;
  } catch (const lmdb::Failure& failure) {
    if (failure.code() != MDB_MAP_FULL) throw;
  }
  // LMDB has run out of pages: its free pages are too fragmented, or an open read transaction still needs them. Drop
  // this batch and evict some entries.
  const uint64_t used = database_->Measure().bytes;
  EvictDownTo(used - std::min(used, BatchBytes(budget_)));
  return std::ranges::count(writes, Write::Kind::kAdd, &Write::kind);
}

bool DatabaseWriter::WriteOne(const Transaction& transaction, const Write& write, ByteSpan batch) {
  if (const std::optional<entry::Header> header = database_->ReadHeader(transaction, write.table, write.key)) {
    if (header->stamp < stamp_) WriteHeader(transaction, write.table, write.key, header->size);
    return true;
  }
  if (write.kind == Write::Kind::kMarkAsUsed) return true;
  // Normally, do not make room by evicting a block that this writer has added or used. With plain LRU, repeatedly
  // reading a model larger than the cache would evict every block before its next use. A random one in kAdmitOneIn new
  // blocks ignores this rule, so that the cache still adapts when the workload changes.
  const bool protects_own_blocks = write.table == Table::kBlocks && random_() % kAdmitOneIn != 0;
  if (!MakeRoom(transaction, RoomFor(write.size), protects_own_blocks)) return false;
  WriteHeader(transaction, write.table, write.key, write.size);
  ByteSpan records = batch.subspan(write.offset);
  entry::ForEachPiece(write.key, {0, write.size}, [&](const std::string& record, Extent piece) {
    const size_t size = sizeof(entry::CellSums) + piece.size;
    transaction.Put(database_->IdOf(write.table), record, records.first(size));
    records = records.subspan(size);
  });
  return true;
}

void DatabaseWriter::WriteHeader(const Transaction& transaction, Table table, const Key& key, uint64_t size) const {
  const entry::Header header{stamp_, size, entry::SealOf(key, size)};
  transaction.Put(database_->IdOf(table), entry::RecordKey(key, 0),
                  std::bit_cast<std::array<uint8_t, sizeof header>>(header));
}

void DatabaseWriter::Remove(const Transaction& transaction, Table table, const Key& key) const {
  for (uint64_t record = 0; transaction.Erase(database_->IdOf(table), entry::RecordKey(key, record)); ++record) {
  }
}

// Approximates LRU: samples a few entries and picks the least recently used one. An entry used by this writer is picked
// only as a last resort. Keys are hashes, so seeking to a random key gives a random entry.
std::optional<DatabaseWriter::EvictionCandidate> DatabaseWriter::ChooseEntryToEvict(const Transaction& transaction) {
  const bool evicts_notes = transaction.BytesUsed(database_->IdOf(Table::kNotes)) > budget_ / 2 ||
                            transaction.EntryCount(database_->IdOf(Table::kBlocks)) == 0;
  const Table table = evicts_notes ? Table::kNotes : Table::kBlocks;
  const auto rank = [&](uint64_t stamp) { return std::pair(stamp == stamp_, stamp); };
  std::optional<EvictionCandidate> candidate;
  for (int draw = 0; draw < kEvictionSample; ++draw) {
    std::string place;
    Append<uint64_t>(place, random_());
    std::optional<std::string> record = transaction.Seek(database_->IdOf(table), place);
    if (!record) record = transaction.Seek(database_->IdOf(table), "");
    if (!record) return std::nullopt;
    if (record->size() != entry::kRecordKeySize) throw lmdb::Failure(MDB_CORRUPTED);
    const auto key = Load<Key>(record->data());
    const std::optional<entry::Header> header = database_->ReadHeader(transaction, table, key);
    if (!header) throw lmdb::Failure(MDB_CORRUPTED);
    if (!candidate || rank(header->stamp) < rank(candidate->stamp)) candidate = {table, key, header->stamp};
  }
  return candidate;
}

bool DatabaseWriter::MakeRoom(const Transaction& transaction, uint64_t bytes, bool protects_own_blocks) {
  if (bytes > budget_) return false;
  while (database_->BytesUsed(transaction) + bytes > budget_) {
    const std::optional<EvictionCandidate> candidate = ChooseEntryToEvict(transaction);
    if (!candidate || (protects_own_blocks && candidate->table == Table::kBlocks && candidate->stamp == stamp_))
      return false;
    Remove(transaction, candidate->table, candidate->key);
  }
  return true;
}

// Evicts in small transactions. LMDB is copy-on-write, so even a deletion needs free pages until it is committed.
void DatabaseWriter::EvictDownTo(uint64_t target) {
  while (database_->Measure().bytes > target) {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    for (int step = 0; step < 64 && database_->BytesUsed(transaction) > target; ++step) {
      const std::optional<EvictionCandidate> candidate = ChooseEntryToEvict(transaction);
      if (!candidate) throw lmdb::Failure(MDB_CORRUPTED);
      Remove(transaction, candidate->table, candidate->key);
    }
    transaction.Commit();
  }
}

}  // namespace tensormount
