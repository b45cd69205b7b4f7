#include "cache/store_writer.h"

#include <unistd.h>

#include <chrono>

namespace tensormount {
namespace {

using lmdb::Transaction;

constexpr uint64_t kLargestBatch = 2 * kMiB;  // Small enough to stay in the processor's cache on its way.
constexpr int kEvictionSample = 16;
constexpr int kAdmitOneIn = 32;

// With a part-filled last page for each piece, and the tree's own growth.
uint64_t RoomFor(uint64_t size) { return size + DivideUp(size, entry::kPieceSize) * getpagesize() + 16 * kKiB; }

}  // namespace

struct StoreWriter::Victim {
  Shelf shelf;
  Key key;
  uint64_t stamp;
};

StoreWriter::StoreWriter(std::shared_ptr<const Store> store, uint64_t budget)
    : store_(std::move(store)),
      environment_(store_->environment_),
      budget_(budget),
      stamp_(std::chrono::system_clock::now().time_since_epoch().count()),
      random_(stamp_) {}

uint64_t StoreWriter::BatchBytes(uint64_t budget) { return std::min(kLargestBatch, budget / 4); }

size_t StoreWriter::Apply(std::span<const Write> writes, ByteSpan batch) {
  size_t refused = 0;
  environment_.AsWriter([&] { refused = WriteAll(writes, batch); });
  return refused;
}

void StoreWriter::Erase(std::span<const Write> entries) const {
  environment_.AsWriter([&] {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    for (const Write& one : entries) Remove(transaction, one.shelf, one.key);
    transaction.Commit();
  });
}

size_t StoreWriter::WriteAll(std::span<const Write> writes, ByteSpan batch) {
  environment_.ForgetDeadReaders();
  Shrink(budget_);  // An earlier mount may have had a larger one.
  try {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    const auto is_refused = [&](const Write& write) { return !WriteOne(transaction, write, batch); };
    const auto refused = std::ranges::count_if(writes, is_refused);
    transaction.Commit();
    return refused;
  } catch (const lmdb::Failure& failure) {
    if (failure.code() != MDB_MAP_FULL) throw;
  }
  // The free pages are too scattered, or a reader pins them.
  const uint64_t used = store_->Measure().bytes;
  Shrink(used - std::min(used, BatchBytes(budget_)));
  return std::ranges::count(writes, Write::Kind::kAdd, &Write::kind);
}

bool StoreWriter::WriteOne(const Transaction& transaction, const Write& write, ByteSpan batch) {
  if (const std::optional<entry::Header> header = store_->ReadHeader(transaction, write.shelf, write.key)) {
    if (header->stamp < stamp_) WriteHeader(transaction, write.shelf, write.key, header->size);
    return true;
  }
  if (write.kind == Write::Kind::kMarkAsUsed) return true;
  // If this writer evicted its own blocks, a model larger than the cache would push out each block before its next
  // use. So it keeps them, and lets only a few newcomers in to follow a change of interest.
  const bool spare_own = write.shelf == Shelf::kBlocks && random_() % kAdmitOneIn != 0;
  if (!MakeRoom(transaction, RoomFor(write.size), spare_own)) return false;
  WriteHeader(transaction, write.shelf, write.key, write.size);
  ByteSpan records = batch.subspan(write.offset);
  entry::ForEachPiece(write.key, {0, write.size}, [&](const std::string& record, Extent piece) {
    const size_t size = sizeof(entry::CellSums) + piece.size;
    transaction.Put(store_->TableOf(write.shelf), record, records.first(size));
    records = records.subspan(size);
  });
  return true;
}

void StoreWriter::WriteHeader(const Transaction& transaction, Shelf shelf, const Key& key, uint64_t size) const {
  const entry::Header header{stamp_, size, entry::SealOf(key, size)};
  transaction.Put(store_->TableOf(shelf), entry::RecordKey(key, 0),
                  std::bit_cast<std::array<uint8_t, sizeof header>>(header));
}

void StoreWriter::Remove(const Transaction& transaction, Shelf shelf, const Key& key) const {
  for (uint64_t record = 0; transaction.Erase(store_->TableOf(shelf), entry::RecordKey(key, record)); ++record) {
  }
}

// The least recently used of a few entries, other writers' first. Keys are hashes, so a seek is a random draw.
std::optional<StoreWriter::Victim> StoreWriter::ChooseVictim(const Transaction& transaction) {
  const bool notes_yield = transaction.BytesUsed(store_->TableOf(Shelf::kNotes)) > budget_ / 2 ||
                           transaction.EntryCount(store_->TableOf(Shelf::kBlocks)) == 0;
  const Shelf shelf = notes_yield ? Shelf::kNotes : Shelf::kBlocks;
  const auto rank = [&](uint64_t stamp) { return std::pair(stamp == stamp_, stamp); };
  std::optional<Victim> victim;
  for (int draw = 0; draw < kEvictionSample; ++draw) {
    std::string place;
    Append<uint64_t>(place, random_());
    std::optional<std::string> record = transaction.Seek(store_->TableOf(shelf), place);
    if (!record) record = transaction.Seek(store_->TableOf(shelf), "");
    if (!record) return std::nullopt;
    if (record->size() != entry::kRecordKeySize) throw lmdb::Failure(MDB_CORRUPTED);
    const auto key = Load<Key>(record->data());
    const std::optional<entry::Header> header = store_->ReadHeader(transaction, shelf, key);
    if (!header) throw lmdb::Failure(MDB_CORRUPTED);
    if (!victim || rank(header->stamp) < rank(victim->stamp)) victim = {shelf, key, header->stamp};
  }
  return victim;
}

bool StoreWriter::MakeRoom(const Transaction& transaction, uint64_t bytes, bool spare_own) {
  if (bytes > budget_) return false;
  while (store_->BytesUsed(transaction) + bytes > budget_) {
    const std::optional<Victim> victim = ChooseVictim(transaction);
    if (!victim || (spare_own && victim->shelf == Shelf::kBlocks && victim->stamp == stamp_)) return false;
    Remove(transaction, victim->shelf, victim->key);
  }
  return true;
}

// In small steps, because deleting needs free pages too.
void StoreWriter::Shrink(uint64_t target) {
  while (store_->Measure().bytes > target) {
    Transaction transaction(environment_, Transaction::Mode::kWrite);
    for (int step = 0; step < 64 && store_->BytesUsed(transaction) > target; ++step) {
      const std::optional<Victim> victim = ChooseVictim(transaction);
      if (!victim) throw lmdb::Failure(MDB_CORRUPTED);
      Remove(transaction, victim->shelf, victim->key);
    }
    transaction.Commit();
  }
}

}  // namespace tensormount
