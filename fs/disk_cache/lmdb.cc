#include "disk_cache/lmdb.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include "disk_cache/fault_guard.h"
#include "disk_cache/lock_within.h"
#include "disk_cache/reader_number.h"

namespace tensormount::lmdb {
namespace {

constexpr TableId kFreeList = 0;
constexpr size_t kLongestKey = 511;

int Guarded(const auto& call) {
  int code = 0;
  return SurvivesFaults([&] { code = call(); }) ? code : MDB_CORRUPTED;
}

// Runs an LMDB call under the fault guard. Returns false for MDB_NOTFOUND, and throws on any other failure.
bool Call(const auto& call) {
  const int code = Guarded(call);
  if (code != MDB_SUCCESS && code != MDB_NOTFOUND) throw Failure(code);
  return code == MDB_SUCCESS;
}

MDB_val Value(ByteSpan bytes) { return {bytes.size(), const_cast<uint8_t*>(bytes.data())}; }

void CloseCursor(MDB_cursor* cursor) {
  SurvivesFaults([&] { mdb_cursor_close(cursor); });
}

Handle<MDB_cursor, CloseCursor> OpenCursor(MDB_txn* transaction, TableId table) {
  MDB_cursor* cursor = nullptr;
  if (!Call([&] { return mdb_cursor_open(transaction, table, &cursor); })) throw Failure(MDB_CORRUPTED);
  return Handle<MDB_cursor, CloseCursor>(cursor);
}

}  // namespace

bool Failure::is_damage() const { return code_ < 0 && code_ != MDB_READERS_FULL && code_ != MDB_MAP_FULL; }

Environment::Environment(const Path& file, uint64_t map_size) {
  MDB_env* created = nullptr;
  {
    const AsUniqueReader unique;
    Call([&] { return mdb_env_create(&created); });
  }
  handle_.reset(created);
  mdb_env_set_assert(created, [](MDB_env*, const char*) { raise(SIGABRT); });
  mdb_env_set_mapsize(created, RoundUp(map_size, kMiB));
  mdb_env_set_maxdbs(created, 4);
  mdb_env_set_maxreaders(created, 1024);

  Call([&] { return mdb_env_open(created, file.c_str(), MDB_NOSUBDIR | MDB_NOTLS | MDB_NOSYNC, 0600); });
  fcntl(descriptor(), F_SETFD, FD_CLOEXEC);
  ForgetDeadReaders();
}

// mdb_env_close writes to the lock file's mapping, which faults if that file has been truncated.
void Environment::Close(MDB_env* environment) {
  const AsUniqueReader unique;
  SurvivesFaults([&] { mdb_env_close(environment); });
}

int Environment::descriptor() const {
  int descriptor = -1;
  mdb_env_get_fd(handle_.get(), &descriptor);
  return descriptor;
}

struct stat Environment::FileStatus() const {
  struct stat status {};
  if (fstat(descriptor(), &status) != 0) throw Failure(errno);
  return status;
}

struct statvfs Environment::DiskStatus() const {
  struct statvfs status {};
  if (fstatvfs(descriptor(), &status) != 0) throw Failure(errno);
  return status;
}

uint64_t Environment::LastPage() const {
  MDB_envinfo info{};
  Call([&] { return mdb_env_info(handle_.get(), &info); });
  return info.me_last_pgno;
}

void Environment::AsWriter(const std::function<void()>& work) const {
  has_lock_timed_out_ = !LockWithin(descriptor(), std::chrono::seconds(has_lock_timed_out_ ? 0 : 3));
  if (has_lock_timed_out_) throw Failure(EWOULDBLOCK);
  const Handle<const Environment, Unlock> turn(this);
  work();
}

void Environment::Unlock(const Environment* environment) { flock(environment->descriptor(), LOCK_UN); }

bool Environment::Sync() const { return mdb_env_sync(handle_.get(), 1) == MDB_SUCCESS; }

void Environment::ForgetDeadReaders() const {
  Call([&] { return mdb_reader_check(handle_.get(), nullptr); });
}

Transaction::Transaction(const Environment& environment, Mode mode) : mapping_(environment.mapping_), mode_(mode) {
  MDB_env* env = environment.handle_.get();
  const auto begin = [&] { return mdb_txn_begin(env, nullptr, mode == Mode::kRead ? MDB_RDONLY : 0, &handle_); };
  int code = Guarded(begin);
  if (code == MDB_MAP_RESIZED) {  // A mount with a larger cache_size has grown the file.
    mapping_.unlock();
    {
      const std::lock_guard alone(environment.mapping_);
      Call([&] { return mdb_env_set_mapsize(env, 0); });
    }
    mapping_.lock();
    code = Guarded(begin);
  }
  if (code != MDB_SUCCESS) throw Failure(code);
}

Transaction::~Transaction() {
  if (handle_ != nullptr) SurvivesFaults([&] { mdb_txn_abort(handle_); });
}

TableId Transaction::OpenTable(const char* name) const {
  TableId table = 0;
  const unsigned flags = mode_ == Mode::kWrite ? MDB_CREATE : 0;
  if (!Call([&] { return mdb_dbi_open(handle_, name, flags, &table); })) throw Failure(MDB_NOTFOUND);
  return table;
}

MDB_stat Transaction::Statistics(TableId table) const {
  MDB_stat statistics{};
  Call([&] { return mdb_stat(handle_, table, &statistics); });
  return statistics;
}

uint64_t Transaction::EntryCount(TableId table) const { return Statistics(table).ms_entries; }

uint64_t Transaction::BytesUsed(TableId table) const {
  const MDB_stat used = Statistics(table);
  return (used.ms_branch_pages + used.ms_leaf_pages + used.ms_overflow_pages) * used.ms_psize;
}

bool Transaction::Get(TableId table, std::string_view key, uint64_t offset, MutableByteSpan into) const {
  return Call([&] {
    MDB_val wanted = Value(AsBytes(key));
    MDB_val value{};
    if (const int code = mdb_get(handle_, table, &wanted, &value); code != MDB_SUCCESS) return code;
    if (!Extent{offset, into.size()}.FitsIn(value.mv_size)) return MDB_CORRUPTED;
    std::memcpy(into.data(), static_cast<const uint8_t*>(value.mv_data) + offset, into.size());
    return MDB_SUCCESS;
  });
}

bool Transaction::Prefetch(TableId table, std::string_view key) const {
  MDB_val wanted = Value(AsBytes(key));
  MDB_val value{};
  if (!Call([&] { return mdb_get(handle_, table, &wanted, &value); })) return false;
  const size_t lead = reinterpret_cast<uintptr_t>(value.mv_data) % getpagesize();
  uint8_t* const first_page = static_cast<uint8_t*>(value.mv_data) - lead;
  // Skip madvise if the value's first page is already in memory. madvise would walk every page even with nothing to
  // read.
  uint8_t residence = 0;
  if (mincore(first_page, 1, &residence) == 0 && (residence & 1) == 0) {
    madvise(first_page, std::min(lead + value.mv_size, kMiB), MADV_WILLNEED);
  }
  return true;
}

std::optional<std::string> Transaction::Seek(TableId table, std::string_view key) const {
  const auto cursor = OpenCursor(handle_, table);
  MDB_val found = Value(AsBytes(key));
  std::array<char, kLongestKey> copy{};
  const bool exists = Call([&] {
    const int code = mdb_cursor_get(cursor.get(), &found, nullptr, key.empty() ? MDB_FIRST : MDB_SET_RANGE);
    if (code != MDB_SUCCESS) return code;
    if (found.mv_size > copy.size()) return MDB_CORRUPTED;
    std::memcpy(copy.data(), found.mv_data, found.mv_size);
    return MDB_SUCCESS;
  });
  if (!exists) return std::nullopt;
  return std::string(copy.data(), found.mv_size);
}

void Transaction::Put(TableId table, std::string_view key, ByteSpan value) const {
  MDB_val raw_key = Value(AsBytes(key));
  MDB_val raw_value = Value(value);
  Call([&] { return mdb_put(handle_, table, &raw_key, &raw_value, 0); });
}

bool Transaction::Erase(TableId table, std::string_view key) const {
  MDB_val raw_key = Value(AsBytes(key));
  return Call([&] { return mdb_del(handle_, table, &raw_key, nullptr); });
}

void Transaction::Commit() {
  const int code = Guarded([&] { return mdb_txn_commit(std::exchange(handle_, nullptr)); });
  if (code != MDB_SUCCESS) throw Failure(code);
}

template <typename Check>
void Transaction::Walk(TableId table, const Check& is_sound) const {
  const auto cursor = OpenCursor(handle_, table);
  const uint64_t expected = EntryCount(table);
  Call([&] {
    uint64_t count = 0;
    MDB_val previous{};
    MDB_val key{};
    MDB_val value{};
    for (; mdb_cursor_get(cursor.get(), &key, &value, MDB_NEXT) == MDB_SUCCESS; previous = key) {
      // Damaged pages could form a cycle and make this loop endless. A cycle repeats a key, so the key order check
      // below stops the loop.
      if (!is_sound(key, value)) return MDB_CORRUPTED;
      if (count > 0 && mdb_cmp(handle_, table, &previous, &key) >= 0) return MDB_CORRUPTED;
      ++count;
    }
    return count == expected ? MDB_SUCCESS : MDB_CORRUPTED;
  });
}

void Transaction::Probe(TableId table, size_t key_size) const {
  Walk(table, [&](const MDB_val& key, const MDB_val&) { return key.mv_size == key_size; });
}

void Transaction::ProbeFreeList(uint64_t last_page) const {
  // Each value in LMDB's free list is a count, followed by that many page numbers.
  Walk(kFreeList, [&](const MDB_val& key, const MDB_val& value) {
    const auto word = [&](size_t i) { return Load<size_t>(static_cast<uint8_t*>(value.mv_data) + i * sizeof(size_t)); };
    if (key.mv_size != sizeof(size_t) || word(0) >= value.mv_size / sizeof(size_t)) return false;
    for (size_t i = 1; i <= word(0); ++i) {
      if (word(i) > last_page) return false;
    }
    return true;
  });
}

}  // namespace tensormount::lmdb
