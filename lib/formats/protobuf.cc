#include "formats/protobuf.h"

#include "base/once.h"
#include "source/block_source.h"

namespace tensormount::protobuf {
namespace {

constexpr std::string_view kWhat = "a protobuf field";
constexpr uint64_t kLongestText = 64 * kMiB;

uint64_t ReadNumber(Cursor& in, Wire wire) {
  if (wire == Wire::kVarint) return ReadVarint(in);
  if (wire == Wire::kFixed32) return in.Read<uint32_t>(kWhat);
  if (wire != Wire::kFixed64) in.Fail("this is not valid protobuf", kFetchAgain);
  return in.Read<uint64_t>(kWhat);
}

// Calls `read` at the start of `extent`, and then shrinks `extent` to the bytes that remain.
auto Consume(Cursor& in, Extent& extent, const auto& read) {
  in.Seek(extent.offset);
  const auto result = read();
  if (in.offset() > extent.end()) in.Fail("a protobuf field runs past the end of its message", kFetchAgain);
  extent = {in.offset(), extent.end() - in.offset()};
  return result;
}

// Presents a repeated protobuf field as an array of fixed-width elements. Varints allow no random access, so the first
// read scans the whole field and records where each block of the output starts.
class ElementSource final : public Filter<BlockSource> {
 public:
  static constexpr uint64_t kBlockSize = kMiB;

  ElementSource(SourcePtr file, const Numbers& numbers, uint64_t count, uint32_t width, std::string what,
                Runtime& runtime)
      : Filter(std::move(file), count * width, count < 1024 ? CachePolicy::kMemoryOnly : CachePolicy::kIfRoom, runtime),
        numbers_(numbers),
        width_(width),
        what_(std::move(what)) {}

  Key identity() const override {
    return MakeKey("protobuf numbers", input().identity(), numbers_.offset(), width_, size());
  }

 private:
  Block BlockAt(uint64_t offset) const override { return FixedBlockAt(offset, kBlockSize); }

  Bytes Decode(const Block& block, const ReadOptions&) const override {
    Cursor in(shared_input());
    Numbers numbers = starts_.Get([&] { return FindStarts(in); })[block.number];
    Buffer out(block.extent.size);
    for (size_t at = 0; at < out.size(); at += width_) {
      const uint64_t number = numbers.Next(in).value_or(0);
      std::memcpy(out.data() + at, &number, width_);
    }
    return std::move(out).Share();
  }

  std::vector<Numbers> FindStarts(Cursor& in) const {
    std::vector<Numbers> starts;
    uint64_t offset = 0;
    for (Numbers numbers = numbers_; offset <= size(); offset += width_) {
      if (offset % kBlockSize == 0) starts.push_back(numbers);
      if (!numbers.Next(in)) break;
    }
    if (offset != size()) {
      throw Error(kCorrupt, name(), what_ + " has a number of values that does not match its shape", kExportAgain);
    }
    return starts;
  }

  Numbers numbers_;
  uint32_t width_;
  std::string what_;
  Once<std::vector<Numbers>> starts_;
};

}  // namespace

uint64_t ReadVarint(Cursor& in) {
  uint64_t value = 0;
  for (int shift = 0; shift < 70; shift += 7) {
    const auto byte = in.Read<uint8_t>(kWhat);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  in.Fail("a protobuf number is too long", kFetchAgain);
}

Field ReadField(Cursor& in) {
  const uint64_t tag = ReadVarint(in);
  Field field{tag >> 3, static_cast<Wire>(tag & 7)};
  if (field.number == 0) in.Fail("this is not valid protobuf", kFetchAgain);
  if (field.wire == Wire::kSized) {
    field.body = in.Skip(ReadVarint(in), kWhat);
  } else {
    field.value = ReadNumber(in, field.wire);
  }
  return field;
}

void ForEachField(Cursor& in, Extent message, const std::function<void(const Field&)>& visit) {
  while (message.size > 0) visit(Consume(in, message, [&] { return ReadField(in); }));
}

std::string ReadText(Cursor& in, const Field& field) {
  in.Seek(field.body.offset);
  if (field.body.size > kLongestText) in.Fail("a name or text is longer than 64 MiB");
  return std::string(in.Take(field.body.size, kWhat));
}

std::string Unquote(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size() && text[at] != '"'; ++at) {
    const std::string_view escape = text[at] == '\\' ? text.substr(at + 1, 3) : "";
    if (escape.size() == 3 && escape.find_first_not_of("01234567") == std::string_view::npos) {
      plain += static_cast<char>((escape[0] - '0') * 64 + (escape[1] - '0') * 8 + (escape[2] - '0'));
      at += 3;
      continue;
    }
    // Unescape \\, \" and \'. Keep any other backslash, since it may be part of a Windows path that was typed by hand.
    if (escape.find_first_of("\\\"'") == 0) ++at;
    plain += text[at];
  }
  return plain;
}

std::optional<uint64_t> Numbers::Next(Cursor& in) {
  while (run_.size == 0) {
    if (rest_.size == 0) return std::nullopt;
    const Field field = Consume(in, rest_, [&] { return ReadField(in); });
    if (field.number != field_) continue;
    if (field.wire != Wire::kSized) return field.value;
    run_ = field.body;
  }
  return Consume(in, run_, [&] { return ReadNumber(in, wire_); });
}

SourcePtr AsElements(const SourcePtr& file, const Numbers& numbers, uint64_t count, uint32_t width, std::string what,
                     Runtime& runtime) {
  return std::make_shared<ElementSource>(file, numbers, count, width, std::move(what), runtime);
}

}  // namespace tensormount::protobuf
