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

// A string as it is, and anything else as JSON.
std::string MetadataText(simdjson::dom::element value);

}  // namespace tensormount
