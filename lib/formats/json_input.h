#pragma once

// Parses JSON from model files, with size limits and helpful errors.

#include <simdjson.h>

#include <string>

#include "source/source.h"

namespace tensormount {

// Parses a JSON object from a model's file. The returned simdjson elements must not outlive the JsonInput.
class JsonInput {
 public:
  // `what` names the JSON in error messages.
  JsonInput(const Source& file, Extent extent, std::string_view what);
  simdjson::dom::object root() const { return root_; }
  simdjson::dom::element element() const { return document_.root(); }

 private:
  simdjson::dom::document document_;
  simdjson::dom::object root_;
};

// The error text for one kind of mistake in a JSON file. Editors and chat windows often introduce these mistakes, and
// model loaders reject them.
struct JsonEditMistake {
  std::string_view cause;
  std::string_view remedy;
};
inline constexpr JsonEditMistake kJsonInUtf16 = {"this is JSON in UTF-16, which model loaders do not read",
                                                 "save it as UTF-8"};
inline constexpr JsonEditMistake kJsonWithComment = {"it has a comment or a Markdown fence, which JSON does not allow",
                                                     "remove that"};
bool IsJsonInUtf16(std::string_view start);
bool StartsWithComment(std::string_view text);

// Returns a string unchanged, and any other value as JSON.
std::string MetadataText(simdjson::dom::element value);

}  // namespace tensormount
