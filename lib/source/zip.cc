#include "source/zip.h"

#include <fmt/core.h>

#include "base/text.h"
#include "source/checked.h"
#include "source/compose.h"
#include "source/cursor.h"
#include "source/decompress.h"

namespace tensormount {
namespace {

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint64_t kEndSize = 22;
constexpr uint64_t kLocatorSize = 20;
constexpr uint64_t kZip64EndSize = 56;
constexpr uint64_t kEntrySize = 46;
constexpr uint64_t kLocalHeaderSize = 30;
constexpr uint64_t kUsualExtraSize = 20;
constexpr size_t kMaxMembers = 2'100'000;  // The limit on a model's tensors (2 million), plus room for other files.

template <typename T>
T Field(std::string_view record, size_t offset) {
  return Load<T>(&record[offset]);
}

void RequireMemberCountWithinLimit(uint64_t members, const Cursor& in) {
  if (members > kMaxMembers) in.Fail("the zip has more members than the limit", "split the model");
}

// Returns the offset of the end-of-central-directory record. Only a comment of up to 64 KiB may follow that record.
uint64_t FindEnd(const Source& archive) {
  for (const uint64_t reach : {kEndSize, kEndSize + 64 * kKiB}) {
    const uint64_t start = archive.size() - std::min(archive.size(), reach);
    const Bytes bytes = archive.Read({start, archive.size() - start});
    const std::string_view tail = bytes.text();
    for (size_t at = tail.size(); at > 0;) {
      at = tail.rfind("PK\5\6", at - 1);
      if (at == std::string_view::npos) break;
      if (at + kEndSize <= tail.size() && at + kEndSize + Field<uint16_t>(tail, at + 20) <= tail.size()) {
        return start + at;
      }
    }
  }
  throw Error(kMalformed, archive.name(),
              "the zip does not end with its directory, so it is cut short or has data appended", kFetchAgain);
}

// Returns the central directory's extent according to the zip's end record, and the offset at which the directory
// really ends. The two disagree if other data, such as another zip, comes before this zip.
std::pair<Extent, uint64_t> FindDirectory(const SourcePtr& archive) {
  uint64_t end = FindEnd(*archive);
  Cursor in(archive, end);
  std::string_view record = in.Take(kEndSize, "the zip's end");
  Extent directory{Field<uint32_t>(record, 16), Field<uint32_t>(record, 12)};
  if (end >= kLocatorSize + kZip64EndSize) {
    in.Seek(end - kLocatorSize - kZip64EndSize);
    record = in.Take(kZip64EndSize + kLocatorSize, "the zip's end");
    if (record.starts_with("PK\6\6") && record.substr(kZip64EndSize).starts_with("PK\6\7")) {
      RequireMemberCountWithinLimit(Field<uint64_t>(record, 32), in);
      directory = {Field<uint64_t>(record, 48), Field<uint64_t>(record, 40)};
      end -= record.size();
    }
  }
  if (!directory.FitsIn(end)) in.FailAt(end, "the zip's directory is not where it should be", kFetchAgain);
  return {directory, end};
}

// Reads the Zip64 extra field, which holds only the values that did not fit in 32 bits. They come in the order size,
// stored size, header offset.
void ReadZip64Fields(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4) {
    std::string_view body = extra.substr(4, Field<uint16_t>(extra, 2));
    const bool is_zip64 = Field<uint16_t>(extra, 0) == 1;
    extra.remove_prefix(4 + body.size());
    for (uint64_t* field : {&member.size, &member.stored_size, &member.header_offset}) {
      if (!is_zip64 || *field != UINT32_MAX || body.size() < 8) continue;
      *field = Field<uint64_t>(body, 0);
      body.remove_prefix(8);
    }
  }
}

ZipMember ReadEntry(Cursor& in) {
  constexpr std::string_view kWhat = "the zip's directory";
  const std::string record(in.Take(kEntrySize, kWhat));
  if (!record.starts_with("PK\1\2")) in.Fail("the zip's directory is damaged", kFetchAgain);
  ZipMember member{.name = std::string(in.Take(Field<uint16_t>(record, 28), kWhat)),
                   .size = Field<uint32_t>(record, 24),
                   .stored_size = Field<uint32_t>(record, 20),
                   .header_offset = Field<uint32_t>(record, 42),
                   .crc = Field<uint32_t>(record, 16),
                   .method = Field<uint16_t>(record, 10),
                   .is_encrypted = (Field<uint16_t>(record, 8) & 1) != 0};
  ReadZip64Fields(in.Take(Field<uint16_t>(record, 30), kWhat), member);
  in.Skip(Field<uint16_t>(record, 32), kWhat);
  return member;
}

std::string Describe(const ZipMember& member) { return "member " + Quoted(member.name); }

}  // namespace

std::vector<ZipMember> ListZip(const SourcePtr& archive) {
  const auto [directory, end] = FindDirectory(archive);
  if (directory.end() != end) {  // Reject concatenated zips. A zip library would silently show only the last of them.
    throw FormatError(archive->name(), end,
                      "this is several zips end to end, as in PyTorch's distributed checkpoints, or a damaged one",
                      "keep files that were joined with `cat` apart; give a checkpoint's part its name back, which "
                      "ends in .distcp, and open its folder");
  }
  std::vector<ZipMember> members;
  uint64_t stored_bytes = 0;
  // Read entries until the directory's bytes run out. The recorded entry count is unreliable, because it overflows in
  // some old zip writers.
  for (Cursor in(archive, directory.offset); in.offset() < directory.end();) {
    if (ZipMember member = ReadEntry(in); !member.name.ends_with('/') || member.size > 0) {
      stored_bytes += std::min(member.stored_size, archive->size());
      members.push_back(std::move(member));
    }
    RequireMemberCountWithinLimit(members.size(), in);
    // If the files' stored sizes add up to more than the archive's size, the files overlap. Tolerate up to twice the
    // archive's size. One damaged size field then makes only that file unreadable, and not the whole archive.
    if (stored_bytes / 2 > archive->size()) {
      in.Fail("the zip's members overlap, as in a decompression bomb", kFetchAgain);
    }
  }
  return members;
}

uint64_t StartOfLastZip(const SourcePtr& file) {
  const auto [directory, end] = FindDirectory(file);
  return end - directory.end();
}

// The data's offset comes from the name and extra-field lengths in the local header. The file's sizes come from the
// central directory, because the local header may leave them blank.
LocatedMember::LocatedMember(const SourcePtr& archive, const ZipMember& member, size_t foreseen) : member_(member) {
  const auto fail = [&](std::string_view cause, std::string_view remedy) {
    throw FormatError(archive->name(), member.header_offset, fmt::format("{} {}", Describe(member), cause), remedy);
  };
  if (member.is_encrypted) fail("is encrypted", "unzip the archive with its password, and zip it again without");
  if (member.method != kStored && member.method != kDeflated) {
    fail(fmt::format("uses compression method {}", member.method), "zip it again, stored or deflated");
  }
  if (member.method == kStored ? member.size != member.stored_size
                               : member.size / kBestDeflateRatio > member.stored_size) {
    fail("has sizes that cannot both be true", kFetchAgain);
  }
  const uint64_t ahead =
      foreseen == 0 || member.method != kStored ? 0 : member.name.size() + kUsualExtraSize + foreseen;
  const uint64_t room = archive->size() - std::min(archive->size(), member.header_offset);
  const Bytes header =
      archive->Read({member.header_offset, std::max(kLocalHeaderSize, std::min(room, kLocalHeaderSize + ahead))});
  if (!header.text().starts_with("PK\3\4")) fail("is not where the directory says", kFetchAgain);
  const uint64_t start = kLocalHeaderSize + Field<uint16_t>(header.text(), 26) + Field<uint16_t>(header.text(), 28);
  stored_ = Slice(archive, {member.header_offset + start, member.stored_size});
  if (member.method == kDeflated && foreseen > 0) {
    start_ = tensormount::Peek({stored_, Codec::kDeflate, Describe(member)}, foreseen);
  } else if (start < header.size()) {
    start_ = header.Part({start, std::min(header.size() - start, member.size)});
  }
}

SourcePtr LocatedMember::Open(Runtime& runtime) const {
  if (member_.method == kDeflated) return Inflate(stored_, member_.size, member_.crc, Describe(member_), runtime);
  return member_.crc ? CheckCrc32(stored_, *member_.crc, Describe(member_), runtime) : stored_;
}

SourcePtr LocatedMember::OpenToParse(Runtime& runtime) const {
  if (IsBombLike(member_.size, member_.stored_size)) RefuseBomb(*stored_, Describe(member_));
  return Open(runtime);
}

Bytes LocatedMember::Peek(size_t size) const {
  if (size <= start_.size() || start_.size() == member_.size) return start_.Part({0, std::min(size, start_.size())});
  return member_.method == kDeflated ? tensormount::Peek({stored_, Codec::kDeflate, Describe(member_)}, size)
                                     : stored_->Head(size);
}

}  // namespace tensormount
