#include "formats/json_input.h"

#include <fmt/core.h>

#include "base/text.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount {

JsonInput::JsonInput(const Source& file, Extent extent, std::string_view what) {
  if (extent.size > kLargestJson) {
    throw FormatError(file.name(), extent.offset, fmt::format("{} is larger than {}", what, HumanSize(kLargestJson)),
                      "split the model into shards");
  }
  std::string text;
  text.reserve(extent.size + simdjson::SIMDJSON_PADDING);
  Stream(*Slice(file.shared_from_this(), extent), {}, [&](ByteSpan bytes) { text += AsText(bytes); });
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);  // As Windows editors save it.
  simdjson::dom::parser parser;
  if (const simdjson::error_code failure = parser.parse_into_document(document_, text).get(root_)) {
    throw FormatError(file.name(), extent.offset,
                      fmt::format("{} is not a valid JSON object ({})", what, simdjson::error_message(failure)),
                      kFetchAgain);
  }
}

std::string MetadataText(simdjson::dom::element value) {
  return value.is_string() ? std::string(value.get_string().value_unsafe()) : simdjson::minify(value);
}

}  // namespace tensormount
