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
constexpr uint64_t kMostValues = 16 * kMostTensors;
constexpr size_t kDeepest = 1000;
constexpr std::string_view kLevels = "levels of nested JSON";

TENSORMOUNT_VECTORISED uint32_t CountPunctuation(ByteSpan text) {
  uint32_t count = 0;
  for (const uint8_t byte : text) count += static_cast<uint8_t>((byte == ',') + (byte == '{') + (byte == '['));
  return count;
}

// The parser needs ten times the text's size in memory before it looks at any of it. So the limits are enforced here,
// as the text arrives.
class Gauge {
 public:
  explicit Gauge(std::string file) : file_(std::move(file)) {}

  // `text` is all that has arrived. It is followed byte by byte only once it has enough punctuation to pass a limit.
  void See(ByteSpan text) {
    punctuation_ += CountPunctuation(text.subspan(std::exchange(counted_, text.size())));
    if (punctuation_ > kMostTensors) Follow(text.subspan(std::exchange(followed_, text.size())));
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
        RequireAtMost(++commas_.back(), kMostTensors, "entries in one JSON object or list", file_);
        RequireAtMost(++values_, kMostValues, "JSON values", file_);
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
  std::vector<uint64_t> commas_ = {0};  // In each open object or list.
  uint64_t values_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

// Python writes these as numbers, but JSON has no such. They become strings.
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

// The parser would do this by itself, but on small pages, which take as long to get as the text does to parse.
void Allocate(simdjson::dom::parser& parser, simdjson::dom::document& document, size_t size) {
  size = std::max(size, simdjson::dom::MINIMAL_DOCUMENT_CAPACITY);
  if (parser.allocate(size, kDeepest + 1) != simdjson::SUCCESS || document.allocate(size) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }
  PreferHugePages(parser.implementation->structural_indexes.get(), size);
  PreferHugePages(document.tape.get(), size);
  PreferHugePages(document.string_buf.get(), size);
}

// simdjson does not say where a mistake is, and whoever has edited an index needs to know.
std::string DescribeMistake(const std::string& text, simdjson::error_code failure) {
  try {
    const auto keep_nothing = [](int, Json::parse_event_t, Json&) { return false; };
    if (text.size() < 16 * kMiB) std::ignore = Json::parse(text, keep_nothing);
  } catch (const Json::exception& mistake) {
    const std::string_view message = mistake.what();
    return std::string(message.substr(message.find("] ") + 2, 200));
  }
  return simdjson::error_message(failure);
}

}  // namespace

JsonInput::JsonInput(const Source& file, Extent extent, std::string_view what) {
  if (extent.size > kLargestJson) {
    throw FormatError(file.name(), extent.offset, fmt::format("{} is larger than {}", what, HumanSize(kLargestJson)),
                      "split the model into shards", kUnsupported);
  }
  const auto fail = [&](std::string_view mistake) {
    throw FormatError(file.name(), extent.offset, fmt::format("{} is not a valid JSON object ({})", what, mistake),
                      "correct it, or download it again");
  };
  std::string text;
  text.reserve(extent.size + simdjson::SIMDJSON_PADDING);
  PreferHugePages(text.data(), extent.size);
  Gauge gauge(file.name());
  Stream(*Slice(file.shared_from_this(), extent), {}, [&](ByteSpan bytes) {
    if (AsText(bytes).find('\0') != std::string_view::npos) fail("it holds binary data, or is not saved as UTF-8");
    text += AsText(bytes);
    gauge.See(AsBytes(text));
  });
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);  // As Windows editors save it.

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
  if (failure != simdjson::SUCCESS) fail(DescribeMistake(text, failure));
}

std::string MetadataText(simdjson::dom::element value) {
  return value.is_string() ? std::string(value.get_string().value_unsafe()) : simdjson::minify(value);
}

}  // namespace tensormount
