#include "store/pack_index.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "store/stored_tensors.h"

namespace tensormount::store {
namespace {

using IndexSample = pack::Summary::Sample;
using IndexMark = pack::Summary::Mark;

// The version of the index's layout. It seeds each entry's checksum, so the entries of any other version fail their
// checksums and are ignored.
constexpr uint64_t kIndexVersion = 2;

// The header of one entry in the index file. The rest of the entry is three arrays, whose lengths are the fields
// `bases`, `samples` and `marks`.
struct IndexRecord {
  uint64_t size() const {
    return sizeof(IndexRecord) + bases * sizeof(Digest) + samples * sizeof(IndexSample) + marks * sizeof(IndexMark);
  }

  uint64_t checksum;  // Covers the rest of this header, and the three arrays that follow it.
  Digest sha256;
  uint64_t stamp;
  uint64_t stride;
  uint64_t fingerprint;
  uint32_t bases;
  uint16_t samples;
  uint16_t marks;
};

Path IndexPath(const Store& store) { return store.folder() / "index"; }

uint64_t StampOfPack(const Digest& sha256, const Store& store) {
  const std::optional<struct stat> status = LinkStatus(store.PackPath(sha256));
  return status ? FastHash({}, status->st_mtim.tv_sec * 1'000'000'000ULL + status->st_mtim.tv_nsec) ^ status->st_size
                : 0;
}

uint64_t ChecksumOfRecord(ByteSpan record) { return FastHash(record.subspan(sizeof(uint64_t)), kIndexVersion); }

std::string AsRecord(const IndexedPack& pack) {
  const pack::Summary& summary = pack.summary;
  const IndexRecord record{0,
                           pack.sha256,
                           pack.stamp,
                           summary.stride,
                           summary.fingerprint,
                           static_cast<uint32_t>(pack.bases.size()),
                           static_cast<uint16_t>(summary.samples.size()),
                           static_cast<uint16_t>(summary.marks.size())};
  std::string bytes(reinterpret_cast<const char*>(&record), sizeof record);
  bytes.append(reinterpret_cast<const char*>(pack.bases.data()), record.bases * sizeof(Digest));
  bytes.append(reinterpret_cast<const char*>(summary.samples.data()), record.samples * sizeof(IndexSample));
  bytes.append(reinterpret_cast<const char*>(summary.marks.data()), record.marks * sizeof(IndexMark));
  StoreAt<uint64_t>(reinterpret_cast<uint8_t*>(bytes.data()), ChecksumOfRecord(AsBytes(bytes)));
  return bytes;
}

template <typename Element>
std::vector<Element> TakeElements(ByteSpan& bytes, size_t count) {
  std::vector<Element> elements(count);
  std::copy_n(bytes.data(), count * sizeof(Element), reinterpret_cast<uint8_t*>(elements.data()));
  bytes = bytes.subspan(count * sizeof(Element));
  return elements;
}

// Parses one entry of the index and advances `bytes` past it. If the entry is truncated or corrupt, returns nullopt and
// leaves `bytes` unchanged.
std::optional<IndexedPack> TakeRecord(ByteSpan& bytes) {
  IndexRecord record{};
  if (bytes.size() < sizeof record) return std::nullopt;
  std::memcpy(&record, bytes.data(), sizeof record);
  if (record.size() > bytes.size() || record.checksum != ChecksumOfRecord(bytes.first(record.size())))
    return std::nullopt;
  bytes = bytes.subspan(sizeof record);
  IndexedPack pack{record.sha256, record.stamp, TakeElements<Digest>(bytes, record.bases)};
  pack.summary = {record.stride, record.fingerprint, TakeElements<IndexSample>(bytes, record.samples),
                  TakeElements<IndexMark>(bytes, record.marks)};
  return pack;
}

Bytes ReadIndexFile(const Store& store) try {
  const File file(IndexPath(store), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  return file.Read({0, static_cast<uint64_t>(file.Status().st_size)});
} catch (const Error&) {
  return {};
}

void AppendRecords(const Store& store, std::span<const IndexedPack> packs) try {
  std::string bytes;
  for (const IndexedPack& pack : packs) bytes += AsRecord(pack);
  if (!bytes.empty()) File(IndexPath(store), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0600).Write(AsBytes(bytes));
} catch (const Error&) {
  // Ignore the failure. The index is only a cache, and a pack that it lacks is opened directly.
}

}  // namespace

IndexedPack IndexedPack::Of(const Digest& sha256, const Store& store, Runtime& runtime) {
  // Read the pack file's mtime and size first, so that the entry counts as stale if the pack is replaced while it is
  // being read.
  const uint64_t stamp = StampOfPack(sha256, store);
  IndexedPack indexed = Of(store.Open(sha256, runtime), store, runtime);
  indexed.stamp = stamp;
  return indexed;
}

IndexedPack IndexedPack::Of(const pack::Pack& pack, const Store& store, Runtime& runtime) {
  const Digest sha256 = pack.manifest().files.front().sha256.value();
  IndexedPack indexed{sha256, StampOfPack(sha256, store)};
  for (const auto& base : pack.manifest().base_files) indexed.bases.push_back(base.sha256);
  indexed.summary = pack::Summary::Of(SketchStoredFile(pack, runtime));
  return indexed;
}

PackIndex::PackIndex(Store store) : store_(std::move(store)) {
  const Bytes file = ReadIndexFile(store_);
  ByteSpan rest = file.span();
  std::set<Digest> seen;
  size_t records = 0;
  for (;; ++records) {
    std::optional<IndexedPack> pack = TakeRecord(rest);
    if (!pack) break;
    if (pack->stamp == StampOfPack(pack->sha256, store_) && seen.insert(pack->sha256).second) Add(*std::move(pack));
  }
  saved_ = rest.empty() && 2 * packs_.size() > records ? packs_.size() : 0;
}

void PackIndex::Save() const {
  if (saved_ == 0) unlink(IndexPath(store_).c_str());
  AppendRecords(store_, std::span(packs_).subspan(saved_));
}

void PackIndex::Append(const Store& store, const IndexedPack& pack) { AppendRecords(store, std::span(&pack, 1)); }

}  // namespace tensormount::store
