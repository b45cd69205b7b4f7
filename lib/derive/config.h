#pragma once

// Reads and edits a model's JSON configuration files.

#include <simdjson.h>

#include <nlohmann/json_fwd.hpp>

#include "formats/json_input.h"
#include "model/model.h"
#include "model/names.h"

namespace tensormount::derive {

// A value in one of a model's JSON files. A missing value behaves like null, and so do its members. Reading a value as
// the wrong type throws an error that gives its path.
class Config {
 public:
  // Parses the model's JSON file `file_name`. If there is no such file, the result's exists() is false.
  static Config Of(const Model& model, const std::string& file_name);
  static Config In(const SourcePtr& file, const std::string& what = "the file");

  Config operator[](std::string_view key) const;
  // Returns this value if it exists, and otherwise `other`.
  Config Or(const Config& other) const { return exists() ? *this : other; }

  bool exists() const { return value_ && !value_->is_null(); }
  // Whether Python would treat the value as true. Null, false, zero and empty values are false.
  bool is_true() const;
  bool is_object() const { return value_ && value_->is_object(); }
  bool is_number() const { return value_ && value_->is_number(); }
  const SourcePtr& file() const { return file_; }

  // Returns a string unchanged, any other value as JSON, and `otherwise` for a missing value.
  std::string Text(std::string_view otherwise = "") const;
  double Real() const;
  int64_t Integer(int64_t least, int64_t most) const;
  std::vector<Config> Items() const;
  std::vector<std::pair<std::string, Config>> Members() const;

  // Throws if this JSON object has a key that `is_known` rejects. Keys whose values are null, false or empty are
  // ignored, because libraries save unused features that way.
  void RequireKnownMembers(const std::function<bool(std::string_view)>& is_known) const;
  // Like the overload above, but `known` is a space-separated list of the accepted keys.
  void RequireKnownMembers(std::string_view known) const;
  // Throws unless the value is missing or is in `allowed`, a space-separated list.
  void RequireOneOf(std::string_view allowed) const;

  // Throws an error such as "config.json: quantization_config.bits is 5, which is not supported".
  [[noreturn]] void Refuse(std::string_view why = "which is not supported") const;

 private:
  Config Child(const std::string& step, std::optional<simdjson::dom::element> value) const;

  SourcePtr file_;
  std::shared_ptr<const JsonInput> document_;
  std::optional<simdjson::dom::element> value_;
  std::string path_;
};

// Whether `word` is in the space-separated list `words`.
bool IsListedIn(std::string_view words, std::string_view word);

// Looks up `key` at the top level of config.json, and then under text_config, where multimodal models keep it.
Config SettingOf(const Config& config, std::string_view key);

// Whether the module is one of transformers' Conv1D layers, which store their weight as [in, out].
bool IsConv1D(const Config& config, std::string_view module);

// Changes the model's config.json, if it has one. `edit` is called on the root object, and then on any text_config.
void EditConfig(Model& model, const std::function<void(nlohmann::json&)>& edit);

}  // namespace tensormount::derive
