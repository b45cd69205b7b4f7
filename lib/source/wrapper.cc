#include "source/wrapper.h"

#include "source/decompress.h"

namespace tensormount {
namespace {

std::optional<Compressed> WrapperOf(const SourcePtr& file) {
  const Bytes head = file->Head(10);
  if (head.size() < 10) return std::nullopt;
  // The length field at the start of a safetensors file can look like the gzip magic number. Byte 8 tells them apart:
  // it is `{` in safetensors, which is not a valid value of gzip's XFL field.
  if (head.text().starts_with("\x1f\x8b\x08") && head.text()[8] != '{') {
    return {{file, Codec::kGzip, "the gzip stream"}};
  }
  const auto magic = Load<uint32_t>(head.data());
  const bool is_skippable_frame = (magic & ~0xFU) == 0x184D2A50;  // pzstd's output starts with such a frame.
  if (magic == 0xFD2FB528 || is_skippable_frame) return {{file, Codec::kZstd, "the zstd stream"}};
  return std::nullopt;
}

}  // namespace

SourcePtr Unwrap(const SourcePtr& file, Runtime& runtime, const ReadDeclaredSize& read_declared_size) {
  const std::optional<Compressed> wrapper = WrapperOf(file);
  return wrapper ? Decompress(*wrapper, runtime, read_declared_size) : file;
}

Bytes PeekUnwrapped(const SourcePtr& file, size_t size) {
  const std::optional<Compressed> wrapper = WrapperOf(file);
  return wrapper ? Peek(*wrapper, size) : file->Head(size);
}

bool IsWrapped(const SourcePtr& file) { return WrapperOf(file).has_value(); }

std::string WithoutWrapperSuffix(std::string name) {
  for (const std::string_view suffix : kWrapperSuffixes) {
    if (name.ends_with(suffix)) return name.erase(name.size() - suffix.size());
  }
  return name;
}

}  // namespace tensormount
