#include "formats/flat/tables.h"

#include <fmt/core.h>

#include "model/limits.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount::flat {
namespace {

constexpr uint64_t kLargestBuffer = FLATBUFFERS_MAX_BUFFER_SIZE - 1;
constexpr uint64_t kLargestOnHeap = 4 * kMiB;
constexpr uint64_t kLargestNote = 16 * kMiB;
constexpr uint64_t kSliceCost = 96;
constexpr uint64_t kMaxTables = 16'000'000;
// Disables the FlatBuffers verifier's depth limit. Each failed verification leaves its depth counter raised, so a limit
// would eventually reject valid tables. No limit is needed, because the schemas are not recursive.
constexpr uint32_t kAnyDepth = UINT32_MAX;

// Rebuilds a FlatBuffer from the cache entry that Tables::Remember wrote, a sequence of (extent, bytes) pairs. The
// gaps, where the tensor data was, are zero pages that are never touched.
Bytes Rebuild(ByteSpan note, uint64_t size) {
  const std::shared_ptr<uint8_t> image = ZeroPages(size);
  while (!note.empty()) {
    const auto extent = tensormount::Load<Extent>(note.data());
    std::memcpy(image.get() + extent.offset, note.data() + sizeof extent, extent.size);
    note = note.subspan(sizeof extent + extent.size);
  }
  return {image, size};
}

}  // namespace

Tables::Tables(const SourcePtr& buffer, std::string what, Runtime& runtime)
    : buffer_(Slice(buffer, {0, std::min(buffer->size(), kLargestBuffer)})),
      what_(std::move(what)),
      runtime_(runtime),
      bytes_(Load()),
      verifier_(bytes_.data(), bytes_.size(), kAnyDepth, std::min(kMaxTables, 4 * bytes_.size())),
      copy_budget_(std::min(8 * bytes_.size(), 512 * kMiB) + kMiB) {}

Bytes Tables::Load() {
  const Extent all{0, buffer_->size()};
  if (all.size <= 64 * kKiB) return CopyOf(buffer_->Read(all).span());  // Copy, so that the bytes are aligned.
  const auto map = [&] {
    std::optional<Bytes> mapped = buffer_->Map(all);
    return mapped && reinterpret_cast<uintptr_t>(mapped->data()) % 8 == 0 ? mapped : std::nullopt;
  };
  // Mapping a source that has a checksum is slow, because the whole source must be read and verified. For such a
  // source, look for a cached copy of the tables first.
  const bool is_free_to_map = buffer_->integrity() == Integrity::kNone;
  if (std::optional<Bytes> mapped = is_free_to_map ? map() : std::nullopt) return *std::move(mapped);
  if (const std::optional<Bytes> note = runtime_.cache.GetNote(NoteKey())) return Rebuild(note->span(), all.size);
  worth_remembering_ = true;
  if (std::optional<Bytes> mapped = is_free_to_map ? std::nullopt : map()) return *std::move(mapped);
  if (all.size <= kLargestOnHeap) return CopyOf(buffer_->Read(all).span());
  const File copy = File::Temporary();
  Stream(*buffer_, {}, [&](ByteSpan bytes) { copy.Write(bytes); });
  return copy.Map(all);
}

std::optional<int32_t> Tables::Int32(const Table& parent, flatbuffers::voffset_t slot) const {
  const uint8_t* field = parent.GetAddressOf(slot);
  if (field == nullptr || !Extent{static_cast<uint64_t>(field - bytes_.data()), 4}.FitsIn(bytes_.size())) {
    return std::nullopt;
  }
  return tensormount::Load<int32_t>(field);
}

std::string Tables::Text(const String* text) {
  return text == nullptr ? "" : std::string(text->data(), Charge(text->size()));
}

std::vector<std::string> Tables::Texts(const List<String>* texts) {
  std::vector<std::string> copies;
  for (const String* text : Elements(texts)) {
    Charge(sizeof(flatbuffers::uoffset_t));
    copies.push_back(Text(text));
  }
  return copies;
}

SourcePtr Tables::Payload(const flatbuffers::Vector<uint8_t>* data) {
  return data == nullptr ? Slice(buffer_, {}) : Payload(*data);
}

SourcePtr Tables::Payload(const uint8_t* data, uint64_t size) {
  const Extent extent{static_cast<uint64_t>(data - bytes_.data()), size};
  Charge(kSliceCost);
  Exclude(extent);
  return Slice(buffer_, extent);
}

void Tables::Remember() {
  if (!worth_remembering_) return;
  Exclude({bytes_.size(), 0});
  std::ranges::sort(excluded_);
  std::string note;
  uint64_t offset = 0;
  for (const Extent& excluded : excluded_) {
    const Extent kept = Extent{offset, kMaxSize}.Overlap({0, std::min<uint64_t>(excluded.offset, bytes_.size())});
    if (note.size() + kept.size > kLargestNote) return;
    if (kept.size > 0) {
      Append<Extent>(note, kept);
      note += bytes_.text().substr(kept.offset, kept.size);
    }
    offset = std::max(offset, excluded.end());
  }
  runtime_.cache.PutNote(NoteKey(), Bytes(std::move(note)));
}

void Tables::Fail(std::string_view cause) const {
  throw Error(kMalformed, buffer_->name(), fmt::format("{} {}", what_, cause), kFetchAgain);
}

void Tables::RequireWithinLimit(uint64_t list_size) const {
  if (list_size > kMaxTensors) RequireAtMost(list_size, kMaxTensors, "entries in one list", buffer_->name());
}

uint64_t Tables::Charge(uint64_t bytes) {
  if (bytes > copy_budget_) Fail("refers to the same values too many times");
  copy_budget_ -= bytes;
  return bytes;
}

}  // namespace tensormount::flat
