#include "source/tar.h"

#include <map>

#include "base/text.h"
#include "source/cursor.h"

namespace tensormount {
namespace {

constexpr uint64_t kTarBlock = 512;
constexpr uint64_t kLargestExtension = kMiB;
constexpr size_t kMaxTarMembers = 2'100'000;
constexpr uint64_t kMaxNameBytes = 256 * kMiB;

// The header fields that a pax or GNU extension header overrides for the next file in the archive.
using Overrides = std::map<std::string, std::string>;

std::string TextUpToNul(std::string_view field) { return std::string(field.substr(0, field.find('\0'))); }

// Numbers are in octal, but sizes from 8 GiB up use GNU's big-endian binary form.
std::optional<uint64_t> TarNumber(std::string_view field) {
  if (field.size() == 12 && field.starts_with(std::string_view("\x80\0\0\0", 4)))
    return Load<uint64_t>(&field[4], std::endian::big);
  const std::string_view digits = Trimmed(field, std::string_view(" \0", 2));
  return digits.empty() ? 0 : ParseWhole(digits, 8);
}

bool HasRightSum(std::string_view header) {
  uint64_t sum = 0;
  for (size_t at = 0; at < kTarBlock; ++at) sum += at >= 148 && at < 156 ? ' ' : static_cast<uint8_t>(header[at]);
  return TarNumber(header.substr(148, 8)) == sum;
}

// Parses a pax header, which is a list of "LENGTH key=value\n" records, into `overrides`.
void ReadPaxRecords(std::string_view text, const Cursor& in, Overrides& overrides) {
  while (!text.empty() && text.front() != '\0') {
    const size_t space = text.find(' ');
    const size_t equals = text.find('=');
    const uint64_t size = ParseWhole(text.substr(0, space)).value_or(0);
    if (size > text.size() || space >= equals || equals >= size || equals + 2 > size)
      in.Fail("a header of the tar is damaged", kFetchAgain);
    const std::string key(text.substr(space + 1, equals - space - 1));
    const std::string_view value = text.substr(equals + 1, size - equals - 2);
    if (key.starts_with("GNU.sparse.")) overrides.try_emplace("sparse");
    if (key == "path" || key == "linkpath" || key == "size" || key == "GNU.sparse.name") overrides[key] = value;
    text.remove_prefix(size);
  }
}

TarMember MemberOf(std::string_view header, Overrides& overrides) {
  const char type = header[156];
  const std::string prefix = header[262] == '\0' ? TextUpToNul(header.substr(345, 155)) : "";
  overrides.try_emplace("path", (prefix.empty() ? "" : prefix + "/") + TextUpToNul(header.substr(0, 100)));
  overrides.try_emplace("GNU.sparse.name", overrides["path"]);
  overrides.try_emplace("linkpath", TextUpToNul(header.substr(157, 100)));
  using enum TarMember::Kind;
  const bool is_sparse = type == 'S' || overrides.contains("sparse");
  return {.name = overrides["GNU.sparse.name"],
          .kind = is_sparse     ? kSparse
                  : type == '1' ? kHardLink
                  : type == '2' ? kSymlink
                                : kFile,
          .target = overrides["linkpath"]};
}

}  // namespace

bool StartsLikeTar(std::string_view head) {
  return head.size() >= kTarBlock && head.substr(257).starts_with("ustar") && HasRightSum(head);
}

TarListing ListTar(const SourcePtr& archive) {
  constexpr std::string_view kWhat = "the tar";
  TarListing listing;
  Overrides overrides;
  uint64_t name_bytes = 0;
  for (Cursor in(archive);; in.Seek(RoundUp(in.offset(), kTarBlock))) {
    const std::string header(in.Take(kTarBlock, kWhat));
    if (header.find_first_not_of('\0') == std::string::npos) {
      listing.end = in.offset();
      return listing;
    }
    const char type = header[156];
    const bool is_extension = std::string_view("xXgLK").find(type) != std::string_view::npos;
    const std::optional<uint64_t> size =
        !is_extension && overrides.contains("size") ? ParseWhole(overrides["size"]) : TarNumber(header.substr(124, 12));
    if (!size || !HasRightSum(header) || (is_extension && *size > kLargestExtension))
      in.FailAt(in.offset() - kTarBlock, "a header of the tar is damaged", kFetchAgain);
    if (is_extension) {
      const std::string_view text = in.Take(*size, kWhat);
      if (type == 'x' || type == 'X') ReadPaxRecords(text, in, overrides);
      if (type == 'L' || type == 'K') overrides[type == 'L' ? "path" : "linkpath"] = TextUpToNul(text);
      continue;
    }
    // In GNU's format, the map of a sparse file may continue in further blocks. Skip them.
    for (bool goes_on = type == 'S' && header[482] != 0; goes_on;) goes_on = in.Take(kTarBlock, kWhat)[504] != 0;
    TarMember member = MemberOf(header, overrides);
    overrides.clear();
    const bool has_no_data = type >= '1' && type <= '6';
    member.data = in.Skip(has_no_data ? 0 : *size, "member " + Quoted(member.name));
    if ((type >= '3' && type <= '6') || type == 'V' || member.name.ends_with('/')) continue;
    name_bytes += member.name.size() + member.target.size();
    if (listing.members.size() == kMaxTarMembers || name_bytes > kMaxNameBytes)
      in.FailAt(in.offset(), "the tar's list of members is past the limits", "unpack it", kUnsupported);
    listing.members.push_back(std::move(member));
  }
}

}  // namespace tensormount
