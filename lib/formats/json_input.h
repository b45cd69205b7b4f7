#pragma once

#include <simdjson.h>

#include <string>

#include "source/source.h"

namespace tensormount {

// A JSON object from a model's file. What it hands out lasts as long as it does.
class JsonInput {
 public:
  // `what` names it in an error.
  JsonInput(const Source& file, Extent extent, std::string_view what);
  simdjson::dom::object root() const { return root_; }
  simdjson::dom::element element() const { return document_.root(); }

 private:
  simdjson::dom::document document_;
  simdjson::dom::object root_;
};

// Something that editors and chat windows put in a JSON file, and that model loaders do not accept.
struct JsonHabit {
  std::string_view cause;
  std::string_view remedy;
};
inline constexpr JsonHabit kJsonInUtf16 = {"this is JSON in UTF-16, which model loaders do not read",
                                           "save it as UTF-8"};
inline constexpr JsonHabit kJsonWithComment = {"it has a comment or a Markdown fence, which JSON does not allow",
                                               "remove that"};
bool IsJsonInUtf16(std::string_view start);
bool StartsWithComment(std::string_view text);

// A string as it is, and anything else as JSON.
std::string MetadataText(simdjson::dom::element value);

}  // namespace tensormount
