#include "formats/json_input.h"

#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "base/vectorised.h"
#include "model/limits.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount {
namespace {

constexpr uint64_t kLargestJson = 512 * kMiB;
constexpr uint64_t kMaxValues = 16 * kMaxTensors;
constexpr size_t kDeepest = 1000;
constexpr std::string_view kLevels = "levels of nested JSON";

TENSORMOUNT_VECTORISED uint32_t CountPunctuation(ByteSpan text) {
  uint32_t count = 0;
  for (const uint8_t byte : text) count += static_cast<uint8_t>((byte == ',') + (byte == '{') + (byte == '['));
  return count;
}

// Enforces the limits on nesting and on the number of values while the text is still being read. Checking after parsing
// would be too late, because simdjson first allocates ten times the text's size.
class JsonLimitChecker {
 public:
  explicit JsonLimitChecker(std::string file) : file_(std::move(file)) {}

  // `text` is everything read so far. The slow, exact scan starts only when a quick count finds enough commas and
  // brackets for a limit to be at risk.
  void CheckSoFar(ByteSpan text) {
    punctuation_ += CountPunctuation(text.subspan(counted_));
    counted_ = text.size();
    if (punctuation_ <= kMaxTensors) return;
    const ByteSpan unseen = text.subspan(followed_);
    followed_ = text.size();
    Follow(unseen);
  }

 private:
  void Follow(ByteSpan text) {
    for (const uint8_t byte : text) {
      if (in_string_) {
        in_string_ = is_escaped_ || byte != '"';
        is_escaped_ = !is_escaped_ && byte == '\\';
      } else if (byte == '"') {
        in_string_ = true;
      } else if (byte == ',') {
        ++commas_.back();
        RequireAtMost(commas_.back(), kMaxTensors, "entries in one JSON object or list", file_);
        ++values_;
        RequireAtMost(values_, kMaxValues, "JSON values", file_);
      } else if (byte == '{' || byte == '[') {
        RequireAtMost(commas_.size(), kDeepest, kLevels, file_);
        commas_.push_back(0);
        ++values_;
      } else if ((byte == '}' || byte == ']') && commas_.size() > 1) {
        commas_.pop_back();
      }
    }
  }

  std::string file_;
  size_t counted_ = 0;
  size_t followed_ = 0;
  uint64_t punctuation_ = 0;
  std::vector<uint64_t> commas_ = {0};  // The number of commas seen in each open object or list.
  uint64_t values_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

// Python writes NaN and Infinity as bare words, which JSON does not allow. This turns them into strings.
std::string QuoteNonNumbers(std::string_view text) {
  std::string quoted;
  size_t copied = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (at < copied || !text.substr(at).starts_with(word)) continue;
        quoted += fmt::format("{}\"{}\"", text.substr(copied, at - copied), word);
        copied = at + word.size();
      }
    }
  }
  return quoted.append(text.substr(copied));
}

// Allocates simdjson's buffers on huge pages. With normal pages, the page faults take as long as the parsing.
void Allocate(simdjson::dom::parser& parser, simdjson::dom::document& document, size_t size) {
  size = std::max(size, simdjson::dom::MINIMAL_DOCUMENT_CAPACITY);
  if (parser.allocate(size, kDeepest + 1) != simdjson::SUCCESS || document.allocate(size) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }
  PreferHugePages(parser.implementation->structural_indexes.get(), size);
  PreferHugePages(document.tape.get(), size);
  PreferHugePages(document.string_buf.get(), size);
}

struct SyntaxError {
  std::string place;  // "line 3, column 5", or empty if that is not known.
  std::string cause;
  bool is_comment = false;
};

// Parses again with nlohmann::json, because simdjson does not report where a syntax error is.
SyntaxError DescribeSyntaxError(const std::string& text, simdjson::error_code failure) {
  try {
    const auto keep_nothing = [](int, Json::parse_event_t, Json&) { return false; };
    if (text.size() < 16 * kMiB) std::ignore = Json::parse(text, keep_nothing);
  } catch (const Json::parse_error& error) {
    const std::string_view before = std::string_view(text).substr(0, std::max<size_t>(error.byte, 1) - 1);
    const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
    const std::string_view message = error.what();
    return {fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1, column),
            std::string(message.substr(message.find(": ") + 2, 200)),
            StartsWithComment(std::string_view(text).substr(before.size()))};
  } catch (const Json::out_of_range&) {
    return {.cause = "a number is too large"};
  }
  return {.cause = simdjson::error_message(failure)};
}

// Throws an error for invalid JSON. The message gives the line and column if they are known. If the JSON is only part
// of the file, it also gives the JSON's byte offset.
[[noreturn]] void FailJson(const Source& file, Extent extent, const SyntaxError& mistake, std::string_view what) {
  std::string cause = mistake.is_comment ? std::string(kJsonWithComment.cause)
                                         : fmt::format("{} is not a valid JSON object ({})", what, mistake.cause);
  if (!mistake.place.empty()) cause = mistake.place + ": " + cause;
  const std::string_view remedy = mistake.is_comment ? kJsonWithComment.remedy : "correct it, or download it again";
  if (extent.offset > 0) throw FormatError(file.name(), extent.offset, cause, remedy);
  throw Error(kMalformed, file.name(), cause, remedy);
}

}  // namespace

bool IsJsonInUtf16(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) start.remove_prefix(2);
  const size_t brace = start.find_first_not_of(" \t\r\n\0"sv);
  // UTF-16 pairs each ASCII byte with a zero byte. So require a zero after the brace, and another zero after the next
  // character.
  return brace != std::string_view::npos && start[brace] == '{' && brace + 3 < start.size() &&
         start[brace + 1] == '\0' && start[brace + 3] == '\0' &&
         std::string_view("\" \t\r\n}").find(start[brace + 2]) != std::string_view::npos;
}

bool StartsWithComment(std::string_view text) {
  return text.starts_with("//") || text.starts_with("/*") || text.starts_with('#') || text.starts_with("```");
}

JsonInput::JsonInput(const Source& file, Extent extent, std::string_view what) {
  if (extent.size > kLargestJson) {
    throw FormatError(file.name(), extent.offset, fmt::format("{} is larger than {}", what, HumanSize(kLargestJson)),
                      "split the model into shards", kUnsupported);
  }
  std::string text;
  text.reserve(extent.size + simdjson::SIMDJSON_PADDING);
  PreferHugePages(text.data(), extent.size);
  JsonLimitChecker limit_checker(file.name());
  Stream(*Slice(file.shared_from_this(), extent), {}, [&](ByteSpan bytes) {
    if (text.empty() && IsJsonInUtf16(AsText(bytes)))
      throw Error(kMalformed, file.name(), kJsonInUtf16.cause, kJsonInUtf16.remedy);
    if (AsText(bytes).find('\0') != std::string_view::npos)
      FailJson(file, extent, {.cause = "it holds binary data, or is not saved as UTF-8"}, what);
    text += AsText(bytes);
    limit_checker.CheckSoFar(AsBytes(text));
  });
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);  // Drop the byte order mark that Windows editors add.

  simdjson::dom::parser parser;
  Allocate(parser, document_, text.size());
  const auto parse = [&] { return parser.parse_into_document(document_, text).get(root_); };
  simdjson::error_code failure = parse();
  if (failure == simdjson::TAPE_ERROR || failure == simdjson::NUMBER_ERROR) {
    text = QuoteNonNumbers(text);
    failure = parse();
  }
  if (failure == simdjson::MEMALLOC) throw std::bad_alloc();
  if (failure == simdjson::DEPTH_ERROR) RequireAtMost(kDeepest + 1, kDeepest, kLevels, file.name());
  if (failure != simdjson::SUCCESS) FailJson(file, extent, DescribeSyntaxError(text, failure), what);
}

std::string MetadataText(simdjson::dom::element value) {
  return value.is_string() ? std::string(value.get_string().value_unsafe()) : simdjson::minify(value);
}

}  // namespace tensormount
