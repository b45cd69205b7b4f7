#pragma once

#include <deque>
#include <string>
#include <vector>

#include "source/cursor.h"

// Python's pickle as inert data. Nothing is imported or called: a call becomes an object that holds its arguments.
namespace tensormount::pickle {

struct Value {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,
    kText,
    kBytes,
    kHuge,
    kList,
    kDict,
    kGlobal,
    kPersistent,
    kObject
  };
  // An object's `items`. The last three are null until the pickle sets them.
  enum Part : size_t { kCallable, kArguments, kState, kAppended, kAssigned, kPartCount };

  // NOLINTNEXTLINE(google-explicit-constructor): written as a list of its fields
  Value(Kind its_kind = Kind::kNone, int64_t number = 0, std::string_view its_text = {}, std::vector<Value*> parts = {})
      : kind(its_kind), integer(number), text(its_text), items(std::move(parts)) {}

  Kind kind;
  mutable bool was_visited = false;  // For the one who walks the document.
  int64_t integer;                   // Or a float's bits.
  std::string_view text;             // Text, bytes, or a global as "module.name".
  std::vector<Value*> items;  // A list's, tuple's or set's; a dict's keys and values in turn; a persistent id's one.

  bool Is(Kind other) const { return kind == other; }
  double real() const { return std::bit_cast<double>(integer); }
  // The name of what an object was made by, if that is a global.
  std::string_view callable() const {
    return Is(Kind::kObject) && items[kCallable]->Is(Kind::kGlobal) ? items[kCallable]->text : "";
  }
  // None where there is no such item, so that a path can be followed unchecked.
  const Value& operator[](size_t index) const;
};

// Owns the values, which may share and contain each other.
class Document {
 public:
  // Reads one pickle, through its STOP.
  explicit Document(Cursor& in);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  const Value& root() const { return *root_; }
  const std::deque<Value>& values() const { return values_; }

 private:
  class Machine;

  std::deque<Value> values_;
  std::deque<std::string> texts_;
  const Value* root_;
};

}  // namespace tensormount::pickle
