#include "base/bytes.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <mutex>
#include <new>
#include <utility>

#include "base/kernel.h"

namespace tensormount {
namespace {

constexpr size_t kGranule = 64 * kKiB;
constexpr size_t kLargestBlock = 4 * kMiB;
constexpr size_t kMaxIdleBytes = 24 * kMiB;
constexpr size_t kRegionSize = 32 * kMiB;

uint8_t* MapPages(size_t size, int flags) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<uint8_t*>(start);
}

// Unmaps part of a mapping. If munmap covers only part of a huge page, the kernel keeps the whole huge page allocated,
// and the RSS does not show the waste. Calling MADV_FREE first avoids this, by splitting the huge page into small
// pages.
void UnmapPart(MutableByteSpan part) {
  madvise(part.data(), part.size(), MADV_FREE);
  munmap(part.data(), part.size());
}

// Allocates large buffers with mmap, and recycles them. With malloc, each thread's arena would keep as much memory as
// that thread had ever used at once.
class Pool {
 public:
  // The pool is never destroyed, because static objects may still hold its buffers at exit.
  static Pool& Instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  uint8_t* Take(size_t size) {
    if (uint8_t* recycled = TakeIdle(size)) return recycled;
    if (size > kLargestBlock) return MapPages(size, 0);
    uint8_t* fresh = TakeFresh(size);
    FaultIn({fresh, size});  // The caller is about to fill the buffer.
    return fresh;
  }

  void Give(MutableByteSpan buffer) {
    const std::lock_guard lock(mutex_);
    idle_.push_front(buffer);
    idle_bytes_ += buffer.size();
    for (; idle_bytes_ > kMaxIdleBytes; idle_.pop_back()) {
      UnmapPart(idle_.back());
      idle_bytes_ -= idle_.back().size();
    }
  }

 private:
  // Takes the lock around every fork. Otherwise a child could inherit the lock while another thread held it.
  Pool() {
    const auto unlock = [] { Instance().mutex_.unlock(); };
    pthread_atfork([] { Instance().mutex_.lock(); }, unlock, unlock);
  }

  uint8_t* TakeIdle(size_t size) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(idle_, size, &MutableByteSpan::size);
    if (found == idle_.end()) return nullptr;
    uint8_t* data = found->data();
    idle_.erase(found);
    idle_bytes_ -= size;
    return data;
  }

  // Blocks are cut from a larger mapping, so that they can lie on huge pages.
  uint8_t* TakeFresh(size_t size) {
    const std::lock_guard lock(mutex_);
    if (unused_.size() < size) {
      const MutableByteSpan region(MapPages(kRegionSize, 0), kRegionSize);
      PreferHugePages(region.data(), region.size());
      if (!unused_.empty()) UnmapPart(unused_);
      unused_ = region;
    }
    uint8_t* const block = unused_.data();
    unused_ = unused_.subspan(size);
    return block;
  }

  std::mutex mutex_;
  MutableByteSpan unused_;
  std::deque<MutableByteSpan> idle_;  // Newest first, since a newer buffer may still be in the CPU cache.
  size_t idle_bytes_ = 0;
};

std::shared_ptr<uint8_t> Allocate(size_t size) {
  if (size < kGranule) {
    const auto array = std::make_shared_for_overwrite<uint8_t[]>(size);
    return {array, array.get()};
  }
  return {Pool::Instance().Take(size), [size](uint8_t* data) { Pool::Instance().Give({data, size}); }};
}

}  // namespace

Bytes::Bytes(std::string text) : size_(text.size()) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  data_ = {owner, AsBytes(*owner).data()};
}

Bytes Bytes::Compacted() && { return is_part_ ? CopyOf(span()) : std::move(*this); }

Buffer::Buffer(size_t size, uint8_t* destination)
    : data_(destination != nullptr ? std::shared_ptr<uint8_t>(std::shared_ptr<void>(), destination)
                                   : Allocate(Footprint(size))),
      size_(size) {}

Bytes Buffer::ShareFirst(size_t size) && {
  return Footprint(size) == Footprint(size_) ? Bytes(std::move(data_), size) : CopyOf(span().first(size));
}

size_t Buffer::Footprint(size_t size) { return size < kGranule ? size : RoundUp(size, kGranule); }

std::shared_ptr<uint8_t> ZeroPages(size_t size) {
  return {MapPages(size, MAP_NORESERVE), [size](uint8_t* data) { munmap(data, size); }};
}

void FaultIn(MutableByteSpan memory) {
  static const size_t kPageSize = getpagesize();
  void* start = memory.data();
  size_t size = memory.size();
  if (size < kGranule || std::align(kPageSize, kPageSize, start, size) == nullptr) return;
  madvise(start, size - size % kPageSize, kernel::kMadvisePopulateWrite);  // Only a hint. Old kernels reject it.
}

void PreferHugePages(void* start, size_t size) {
  constexpr size_t kHugePage = 2 * kMiB;
  if (std::align(kHugePage, kHugePage, start, size) != nullptr) madvise(start, size - size % kHugePage, MADV_HUGEPAGE);
}

Bytes CopyOf(ByteSpan bytes) {
  Buffer copy(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), copy.data());
  return std::move(copy).Share();
}

}  // namespace tensormount
