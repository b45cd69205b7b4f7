#include "base/edited_text.h"

#include <locale>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

namespace tensormount {
namespace {

Error NotUtf8(std::string_view path) { return {kMalformed, path, "it is not UTF-8 text", "save it as UTF-8"}; }

std::string FromUtf16(std::string_view bytes, std::endian order, std::string_view path) {
  std::u16string wide;
  for (size_t at = 0; at + 2 <= bytes.size(); at += 2) wide += static_cast<char16_t>(Load<uint16_t>(&bytes[at], order));
  std::u8string narrow(3 * wide.size(), 0);
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, wide.data(), wide.data() + wide.size(), read, narrow.data(), narrow.data() + narrow.size(), written);
  if (bytes.size() % 2 != 0 || read != wide.data() + wide.size()) throw NotUtf8(path);
  return {narrow.data(), written};
}

}  // namespace

std::string WithoutByteOrderMark(std::string_view saved, std::string_view path) {
  if (saved.starts_with("\xFF\xFE")) return FromUtf16(saved.substr(2), std::endian::little, path);
  if (saved.starts_with("\xFE\xFF")) return FromUtf16(saved.substr(2), std::endian::big, path);
  return std::string(saved.substr(saved.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

std::string DecodeEditedText(std::string_view saved, std::string_view path) {
  const std::string text = WithoutByteOrderMark(saved, path);
  // Reject NUL bytes too: UTF-16 without a byte order mark can pass as UTF-8, but is full of NULs.
  if (!IsUtf8(text) || text.find('\0') != std::string::npos) throw NotUtf8(path);
  std::string converted;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, 2, "\r\n") != 0) converted += text[at];
  }
  return converted;
}

}  // namespace tensormount
