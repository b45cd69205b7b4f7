#include "formats/gguf/metadata.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "source/compose.h"

namespace tensormount::gguf {
namespace {

enum ValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };
constexpr std::array<std::string_view, 13> kTypeNames = {"u8",   "i8",     "u16",   "i16", "u32", "i32", "f32",
                                                         "bool", "string", "array", "u64", "i64", "f64"};
constexpr int kDeepestArray = 16;

// If `type` is numeric, calls `work` with a zero of the matching C++ type and returns true.
bool WithNumber(uint32_t type, const auto& work) {
  // clang-format off
  switch (type) {
    case kU8: work(uint8_t{}); break;
    case kI8: work(int8_t{}); break;
    case kU16: work(uint16_t{}); break;
    case kI16: work(int16_t{}); break;
    case kU32: work(uint32_t{}); break;
    case kI32: work(int32_t{}); break;
    case kU64: work(uint64_t{}); break;
    case kI64: work(int64_t{}); break;
    case kF32: work(float{}); break;
    case kF64: work(double{}); break;
    default: return false;
  }
  // clang-format on
  return true;
}

// Returns kTypeNames.size() for an unknown name.
uint32_t TypeNamed(std::string_view name) { return std::ranges::find(kTypeNames, name) - kTypeNames.begin(); }

bool AppendScalar(uint32_t type, std::string_view text, std::string& out) {
  text = Trimmed(text);
  if (type == kBool) {
    const bool is_true = text == "true" || text == "True";
    out += static_cast<char>(is_true);
    return is_true || text == "false" || text == "False";
  }
  bool is_whole = false;
  WithNumber(type, [&]<typename T>(T number) {
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
    is_whole = failure == std::errc() && end == text.end();
    Append<T>(out, number);
  });
  return is_whole;
}

// Encodes the elements of the JSON array `list` as GGUF values, and returns their count, or nullopt if they do not
// parse. Numbers are parsed here, because a JSON library would round them twice (to double, then to float) and lose the
// sign of -0.
std::optional<uint64_t> AppendElements(uint32_t type, std::string_view list, std::string& out) {
  if (!list.starts_with('[') || !list.ends_with(']')) return std::nullopt;
  uint64_t count = 0;
  if (type == kString) {
    bool is_flat = true;
    const auto take = [&](int depth, Json::parse_event_t event, Json& value) {
      if (depth == 0) return true;
      is_flat = is_flat && event == Json::parse_event_t::value && value.is_string();
      if (is_flat) AppendString(out, value.get_ref<const std::string&>());
      ++count;
      return false;
    };
    return !Json::parse(list, take, false).is_discarded() && is_flat ? std::optional(count) : std::nullopt;
  }
  list = Trimmed(list.substr(1, list.size() - 2));
  for (size_t start = 0; !list.empty() && start <= list.size(); ++count) {
    const size_t end = std::min(list.find(',', start), list.size());
    if (!AppendScalar(type, list.substr(start, end - start), out)) return std::nullopt;
    start = end + 1;
  }
  return count;
}

}  // namespace

template <typename T>
T MetadataReader::Read(std::string_view what) {
  const T number = in_.Read<T>(what);
  if (copy_ != nullptr) Append<T>(*copy_, number);
  return number;
}

uint64_t MetadataReader::ReadCount(std::string_view what, uint64_t min_size, uint64_t most) {
  const auto count = Read<uint64_t>(what);
  in_.RequireRoom(count, min_size, what);
  if (count > most) in_.Fail(fmt::format("a count of {} in {} is past the limit", count, what), kFetchAgain);
  return count;
}

std::string MetadataReader::ReadString(std::string_view what) {
  const uint64_t size = ReadCount(what, 1, budget_.text);
  budget_.text -= size;
  std::string text(in_.Take(size, what));
  if (copy_ != nullptr) *copy_ += text;
  return text;
}

MetadataEntry MetadataReader::ReadValueOf(std::string key) {
  MetadataEntry entry{.key = std::move(key)};
  entry.describes_file = entry.key.starts_with("split.") || entry.key == kAlignmentKey;
  const uint64_t start = in_.offset();
  const Budget before = budget_;
  has_lost_something_ = false;
  ReadInto(entry);
  if (has_lost_something_) {
    in_.Seek(start);
    budget_ = before;
    copy_ = &entry.exact;
    ReadInto(entry);
    copy_ = nullptr;
  }
  return entry;
}

void MetadataReader::ReadInto(MetadataEntry& entry) {
  const auto type = Read<uint32_t>("the metadata");
  entry.value.clear();
  if (type == kArray) {
    const uint32_t element = AppendArray(0, entry.value);
    has_lost_something_ |= element >= kTypeNames.size() || element == kArray;
    entry.type = fmt::format("[{}]", kTypeNames[element < kTypeNames.size() ? element : kArray]);
    return;
  }
  if (type == kString) {
    entry.value = ReadString("a value");
  } else {
    AppendValue(type, 0, entry.value);
  }
  entry.type = kTypeNames[type];
}

void MetadataReader::AppendValue(uint32_t type, int depth, std::string& out) {
  const auto append_number = [&]<typename T>(T) {
    const T number = Read<T>("a value");
    has_lost_something_ |= !std::isfinite(number);
    if (depth > 0 && !std::isfinite(number)) {
      out += "null";  // JSON has no NaN or infinity.
    } else {
      fmt::format_to(std::back_inserter(out), "{}", number);
    }
  };
  if (type == kArray) {
    AppendArray(depth, out);
  } else if (type == kBool) {
    const auto byte = Read<uint8_t>("a value");
    has_lost_something_ |= byte > 1;
    out += byte != 0 ? "true" : "false";
  } else if (type == kString) {
    const std::string text = ReadString("a value");
    has_lost_something_ |= !IsUtf8(text);
    out += OneLine(text);
  } else if (!WithNumber(type, append_number)) {
    in_.Fail(fmt::format("value type {} is unknown", type), kFetchAgain);
  }
}

uint32_t MetadataReader::AppendArray(int depth, std::string& out) {
  if (depth == kDeepestArray) in_.Fail("arrays are nested too deeply");
  const auto type = Read<uint32_t>("an array");
  const uint64_t count = ReadCount("an array", 1, budget_.elements);
  budget_.elements -= count;
  out += '[';
  for (uint64_t index = 0; index < count; ++index) {
    if (index > 0) out += ',';
    AppendValue(type, depth + 1, out);
  }
  out += ']';
  return type;
}

void AppendString(std::string& out, std::string_view text) {
  Append<uint64_t>(out, text.size());
  out += text;
}

std::optional<std::string> Encode(const MetadataEntry& entry) {
  if (!entry.exact.empty()) return entry.exact;
  const uint32_t type = entry.type.empty() ? kString : TypeNamed(Trimmed(entry.type, "[]"));
  if (type == kArray || type >= kTypeNames.size()) return std::nullopt;
  std::string out;
  if (entry.type.starts_with('[')) Append<uint32_t>(out, kArray);
  Append<uint32_t>(out, type);
  if (entry.type.starts_with('[')) {
    Append<uint64_t>(out, 0);
    const std::optional<uint64_t> count = AppendElements(type, Trimmed(entry.value), out);
    if (!count) return std::nullopt;
    StoreAt<uint64_t>(out.data() + 2 * sizeof(uint32_t), *count);
  } else if (type == kString) {
    AppendString(out, entry.value);
  } else if (!AppendScalar(type, entry.value, out)) {
    return std::nullopt;
  }
  return out;
}

MetadataEntry RoundTrip(const MetadataEntry& entry, std::string_view file, ErrorKind kind) {
  std::optional<std::string> encoded = Encode(entry);
  if (!encoded) {
    throw Error(kind, file,
                fmt::format("{} is of type {}, which {} is not", Quoted(entry.key), entry.type, Quoted(entry.value)),
                "write it as its file under metadata/ had it");
  }
  Cursor in(Literal(*std::move(encoded), std::string(file)));
  return MetadataReader(in).ReadValueOf(entry.key);
}

std::string TypeSuggestedBy(const MetadataEntry& entry) {
  // The specification defines these keys as strings, even if a value looks like a number.
  constexpr std::array kTextKeys = {"*name",         "*.version", "*.size_label",   "*.finetune",
                                    "*.description", "*.author",  "*chat_template*"};
  if (std::ranges::any_of(kTextKeys, [&](const char* glob) { return MatchesGlob(glob, entry.key); })) return "string";
  // llama.cpp rejects a value of the wrong type. It expects floats for these keys, even if the text is a whole number.
  const bool is_real =
      MatchesGlob("*.rope.*factor", entry.key) || entry.key.ends_with("freq_base") || entry.key.ends_with("epsilon");
  if (is_real) return "f32";
  for (const char* type : {"bool", "u32", "i32", "u64", "i64", "f32", "[string]", "[i32]", "[f32]", "[bool]"}) {
    if (Encode({.value = entry.value, .type = type})) return type;
  }
  return "string";
}

}  // namespace tensormount::gguf
