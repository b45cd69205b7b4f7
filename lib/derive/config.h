#pragma once

#include <simdjson.h>

#include <nlohmann/json_fwd.hpp>

#include "formats/json_input.h"
#include "model/model.h"
#include "model/names.h"

namespace tensormount::derive {

// A value in one of a model's JSON files. One that is absent is like null, and so is all that would be in it. A value
// of the wrong type throws an error that says where it is.
class Config {
 public:
  // Absent if the model has no such file.
  static Config Of(const Model& model, const std::string& file_name);
  static Config In(const SourcePtr& file, const std::string& what = "the file");

  Config operator[](std::string_view key) const;
  // This, unless it is absent.
  Config Or(const Config& other) const { return exists() ? *this : other; }

  bool exists() const { return value_ && !value_->is_null(); }
  // As Python has it: not null, false, zero or empty.
  bool is_true() const;
  bool is_object() const { return value_ && value_->is_object(); }
  bool is_number() const { return value_ && value_->is_number(); }
  const SourcePtr& file() const { return file_; }

  // A string as it is, and anything else as JSON.
  std::string Text(std::string_view otherwise = "") const;
  double Real() const;
  int64_t Integer(int64_t least, int64_t most) const;
  std::vector<Config> Items() const;
  std::vector<std::pair<std::string, Config>> Members() const;

  // Refuses any member that is set, and that `is_known` turns down. Null, false and empty count as not set, which is
  // how libraries save a feature that is not in use.
  void RequireKnownMembers(const std::function<bool(std::string_view)>& is_known) const;
  // The same, for the keys in `known`, which has spaces between them.
  void RequireKnownMembers(std::string_view known) const;
  // Refuses it unless it is absent, or is one of the texts in `allowed`, which has spaces between them.
  void RequireOneOf(std::string_view allowed) const;

  // "config.json: quantization_config.bits is 5, which is not supported"
  [[noreturn]] void Refuse(std::string_view why = "which is not supported") const;

 private:
  Config Child(const std::string& step, std::optional<simdjson::dom::element> value) const;

  SourcePtr file_;
  std::shared_ptr<const JsonInput> document_;
  std::optional<simdjson::dom::element> value_;
  std::string path_;
};

// `words` has spaces between them.
bool IsListedIn(std::string_view words, std::string_view word);

// A setting of config.json, which a model of text and images keeps under text_config.
Config SettingOf(const Config& config, std::string_view key);

// Whether the module is one of transformers' Conv1D layers, which keep their matrix by input.
bool IsConv1D(const Config& config, std::string_view module);

// Changes the model's config.json, if it has one. `edit` gets the whole, and then its text_config.
void EditConfig(Model& model, const std::function<void(nlohmann::json&)>& edit);

}  // namespace tensormount::derive
