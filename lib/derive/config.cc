#include "derive/config.h"

#include <fmt/core.h>

#include <cmath>

#include "base/edited_text.h"
#include "base/json.h"
#include "base/text.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

constexpr uint64_t kLargestConfig = 64 * kMiB;

// Python writes NaN, Infinity and -Infinity in JSON without quotes, and our parser reads them as strings. This function
// removes the quotes from those words in `text`, the JSON that is about to be written. A word keeps its quotes if
// `original`, the file as it was read, has that word in quotes anywhere.
void UnquoteNonNumbers(std::string_view original, std::string& text) {
  for (const std::string word : {"NaN", "Infinity", "-Infinity"}) {
    const std::string quoted = '"' + word + '"';
    if (original.find(quoted) != std::string_view::npos) continue;
    for (size_t at = text.find(' ' + quoted); at != std::string::npos; at = text.find(' ' + quoted, at + 1))
      text.replace(at + 1, quoted.size(), word);
  }
}

}  // namespace

Config Config::Of(const Model& model, const std::string& file_name) {
  const SourcePtr file = model.configuration.Open(file_name);
  return file ? In(file) : Config();
}

Config Config::In(const SourcePtr& file, const std::string& what) {
  if (file->size() > kLargestConfig) {
    throw Error(kUnsupported, file->name(), what + " is too large to be a configuration", kFetchAgain);
  }
  Config root;
  root.file_ = file;
  const SourcePtr text = Literal(WithoutByteOrderMark(file->Head(file->size()).text(), file->name()), file->name());
  root.document_ = std::make_shared<JsonInput>(*text, Extent{0, text->size()}, what);
  root.value_ = root.document_->element();
  return root;
}

Config Config::Child(const std::string& step, std::optional<simdjson::dom::element> value) const {
  Config child = *this;
  child.value_ = value;
  child.path_ += path_.empty() ? step : "." + step;
  return child;
}

Config Config::operator[](std::string_view key) const {
  std::optional<simdjson::dom::element> found;
  if (is_object()) {
    for (const auto [name, value] : simdjson::dom::object(*value_)) {
      if (name == key) found = value;  // As in Python, the last duplicate key wins.
    }
  }
  return Child(std::string(key), found);
}

bool Config::is_true() const {
  if (!exists()) return false;
  if (value_->is_number()) return Real() != 0;
  const std::string json = simdjson::minify(*value_);
  return json != "false" && json != "[]" && json != "{}" && json != R"("")";
}

std::string Config::Text(std::string_view otherwise) const {
  return exists() ? MetadataText(*value_) : std::string(otherwise);
}

double Config::Real() const {
  if (!exists() || !value_->is_number()) Refuse("where a number should be");
  return value_->get_double().value_unsafe();
}

int64_t Config::Integer(int64_t least, int64_t most) const {
  const double number = Real();
  if (number != std::floor(number) || number < static_cast<double>(least) || number > static_cast<double>(most))
    Refuse();
  return static_cast<int64_t>(number);
}

std::vector<Config> Config::Items() const {
  std::vector<Config> items;
  if (!exists()) return items;
  if (!value_->is_array()) Refuse("where a list should be");
  for (const simdjson::dom::element item : simdjson::dom::array(*value_)) {
    items.push_back(Child(std::to_string(items.size()), item));
  }
  return items;
}

std::vector<std::pair<std::string, Config>> Config::Members() const {
  std::vector<std::pair<std::string, Config>> members;
  if (!exists()) return members;
  if (!is_object()) Refuse("where an object should be");
  for (const auto [key, value] : simdjson::dom::object(*value_))
    members.emplace_back(key, Child(std::string(key), value));
  return members;
}

void Config::RequireKnownMembers(const std::function<bool(std::string_view)>& is_known) const {
  for (const auto& [key, value] : Members()) {
    if ((value.is_true() || value.is_number()) && !is_known(key))
      value.Refuse("and tensormount does not know how that affects the weights");
  }
}

void Config::RequireKnownMembers(std::string_view known) const {
  RequireKnownMembers([known](std::string_view key) { return IsListedIn(known, key); });
}

void Config::RequireOneOf(std::string_view allowed) const {
  if (exists() && !IsListedIn(allowed, Text())) Refuse();
}

void Config::Refuse(std::string_view why) const {
  const std::string shown = !exists() ? "missing" : value_->is_string() ? Quoted(Text()) : Text().substr(0, 60);
  throw Error(kUnsupported, file_ ? file_->name() : "config.json", fmt::format("{} is {}, {}", path_, shown, why),
              "correct that if it is wrong, or else use the library that wrote it");
}

bool IsListedIn(std::string_view words, std::string_view word) {
  return !word.empty() && word.find(' ') == std::string_view::npos &&
         fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

Config SettingOf(const Config& config, std::string_view key) { return config[key].Or(config["text_config"][key]); }

bool IsConv1D(const Config& config, std::string_view module) {
  constexpr std::array kFamilies = {"gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer"};
  constexpr std::array kNames = {".c_attn", ".q_attn", ".c_proj", ".c_fc"};
  return std::ranges::count(kFamilies, config["model_type"].Text()) > 0 &&
         std::ranges::any_of(kNames, [&](const char* name) { return module.ends_with(name); });
}

void EditConfig(Model& model, const std::function<void(nlohmann::json&)>& edit) {
  const Config config = Config::Of(model, "config.json");
  if (!config.exists()) return;
  nlohmann::json json = nlohmann::json::parse(config.Text());
  edit(json);
  if (config["text_config"].is_object()) edit(json["text_config"]);
  std::string text = json.dump(2, ' ', true) + "\n";
  UnquoteNonNumbers(config.file()->Head(kLargestConfig).text(), text);
  model.inputs.push_back(ModelFile::Of(config.file()));
  model.configuration.changed["config.json"] = Literal(std::move(text), config.file()->name());
}

}  // namespace tensormount::derive
