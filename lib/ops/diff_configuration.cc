#include "ops/diff_configuration.h"

#include "derive/config.h"
#include "source/stream.h"

namespace tensormount {
namespace {

using derive::Config;

class JsonComparer {
 public:
  explicit JsonComparer(bool ignore_dtype) : ignore_dtype_(ignore_dtype) {}

  std::vector<std::string> KeysThatDiffer(const Config& a, const Config& b) const {
    std::map<std::string, std::array<Config, 2>> members;
    for (auto& [key, value] : a.Members()) members[key][0] = std::move(value);
    for (auto& [key, value] : b.Members()) members[key][1] = std::move(value);
    std::vector<std::string> keys;
    for (const auto& [key, values] : members) {
      if (!IsIgnored(key) && !AreEqual(values[0], values[1])) keys.push_back(key);
    }
    return keys;
  }

 private:
  bool IsIgnored(const std::string& key) const {
    return key == "transformers_version" || key == "_diffusers_version" || key == "peft_version" ||
           key == "_name_or_path" || (ignore_dtype_ && (key == "dtype" || key == "torch_dtype"));
  }

  bool AreEqual(const Config& a, const Config& b) const {
    if (a.exists() != b.exists()) return false;
    if (a.is_number() && b.is_number()) return a.Real() == b.Real();
    return a.Text() == b.Text() || (a.is_object() && b.is_object() && KeysThatDiffer(a, b).empty());
  }

  bool ignore_dtype_;
};

// Returns the top-level keys that differ, or nullopt unless both files are JSON objects.
std::optional<std::vector<std::string>> CompareAsJson(const SourcePtr& a, const SourcePtr& b, bool ignore_dtype) try {
  return JsonComparer(ignore_dtype).KeysThatDiffer(Config::In(a), Config::In(b));
} catch (const Error& failure) {
  failure.RethrowUnless({kMalformed, kUnsupported});
  return std::nullopt;
}

}  // namespace

std::vector<FileDifference> DiffConfiguration(const Configuration& a, const Configuration& b, bool ignore_dtype) {
  const auto both_have = [&](const char* name) { return a.Open(name) && b.Open(name); };
  if (!both_have("config.json") && !both_have("adapter_config.json")) return {};
  std::vector<FileDifference> found;
  for (const std::string name : kConfigurationFiles) {
    const SourcePtr first = a.Open(name);
    const SourcePtr second = b.Open(name);
    FileDifference difference{name, first != nullptr, second != nullptr};
    if (first && second) {
      if (Sha256Of(*first) == Sha256Of(*second)) continue;
      const auto keys = name.ends_with(".json") ? CompareAsJson(first, second, ignore_dtype) : std::nullopt;
      if (keys && keys->empty()) continue;
      difference.keys = keys.value_or(std::vector<std::string>());
    }
    if (first || second) found.push_back(std::move(difference));
  }
  return found;
}

}  // namespace tensormount
