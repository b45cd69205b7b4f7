#include "remote/aws_profile.h"

#include <simdjson.h>

#include <fstream>
#include <sstream>

#include "base/edited_text.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "remote/home_path.h"

namespace tensormount::remote {
namespace {

// The path is made absolute, because the daemon changes its working directory.
Path AwsFile(const char* variable, const char* name) {
  const std::string path = FromEnvironment({variable}, std::string("~/.aws/") + name);
  return std::filesystem::absolute(ExpandHome(path));
}

std::string TextOfFile(const Path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return WithoutByteOrderMark(text.str(), path.native());
}

// Parses 2026-01-02T03:04:05, with an optional fraction, followed by Z or an offset.
std::optional<time_t> ParseExpiry(const std::string& text) {
  tm time{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return std::nullopt;
  tm zone{};
  strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
  return timegm(&time) - zone.tm_gmtoff;
}

// Normalises a section heading for comparison: removes quotes, and puts one space after each word.
std::string PlainHeading(std::string_view heading) {
  std::string plain;
  std::istringstream words{std::string(heading)};
  for (std::string word; words >> word;) plain.append(Trimmed(word, "\"'")).append(" ");
  return plain;
}

// The command's output is secret, so errors never quote it.
AwsKeys RunCredentialProcess(const std::string& command, const Path& folder, const Waiting& wait) {
  const std::string output = OutputOf(command, folder, wait).value_or("");
  simdjson::dom::parser parser;
  const auto answer = parser.parse(output);
  const auto field = [&](const char* key) {
    std::string_view value;
    return answer[key].get(value) == simdjson::SUCCESS ? std::string(value) : "";
  };
  AwsKeys keys{field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken"), ParseExpiry(field("Expiration"))};
  if (keys.id.empty() || keys.secret.empty())
    throw Error(kTemporary, "credential_process", "it failed, or printed no credentials", "run it by hand, to see why");
  return keys;
}

}  // namespace

std::optional<std::map<std::string, std::string>> ReadAwsSection(std::string_view text, std::string_view heading) {
  std::optional<std::map<std::string, std::string>> section;
  bool is_inside = false;
  std::string block;
  size_t block_indent = 0;
  std::istringstream lines{std::string(text)};
  for (std::string whole; std::getline(lines, whole);) {
    const std::string_view line = Trimmed(whole, " \t\r\xEF\xBB\xBF");
    const size_t equals = line.find_first_of("=:");
    if (line.starts_with('[')) {
      is_inside = PlainHeading(line.substr(1, line.find(']') - 1)) == PlainHeading(heading);
      if (is_inside && !section) section.emplace();
      block.clear();
    } else if (is_inside && section && equals != std::string_view::npos && !line.starts_with('#') &&
               !line.starts_with(';')) {
      std::string key(Trimmed(line.substr(0, equals)));
      for (char& c : key) c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
      const std::string_view value = Trimmed(line.substr(equals + 1));
      const size_t indent = whole.find_first_not_of(" \t");
      if (indent <= block_indent || block.empty()) {
        block = value.empty() ? key + "." : "";
        block_indent = indent;
      }
      (*section)[value.empty() ? key : block + key] = value;
    }
  }
  return section;
}

AwsProfile::AwsProfile()
    : name_(FromEnvironment({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default")),
      config_(AwsFile("AWS_CONFIG_FILE", "config")),
      credentials_(AwsFile("AWS_SHARED_CREDENTIALS_FILE", "credentials")) {
  const std::optional<Section> own = Read();
  if (!own && name_ != "default" && FromEnvironment({"AWS_ACCESS_KEY_ID"}).empty())
    throw Error(kAbsent, config_.native(), "there is no profile " + Quoted(name_), "check AWS_PROFILE");
  settings_ = own.value_or(Section());
  const std::string services = Setting({}, "services");
  const Section endpoints = ReadAwsSection(TextOfFile(config_), "services " + services).value_or(Section());
  if (endpoints.contains("s3.endpoint_url")) settings_["endpoint_url"] = endpoints.at("s3.endpoint_url");
}

std::optional<AwsProfile::Section> AwsProfile::Read() const {
  const std::string config = TextOfFile(config_);
  std::optional<Section> all;
  // Earlier sections take precedence, since merge keeps existing keys.
  for (std::optional<Section> part :
       {ReadAwsSection(TextOfFile(credentials_), name_), ReadAwsSection(config, "profile " + name_),
        name_ == "default" ? ReadAwsSection(config, name_) : std::nullopt}) {
    if (!part) continue;
    if (!all) all.emplace();
    all->merge(*part);
  }
  return all;
}

std::string AwsProfile::Setting(std::initializer_list<const char*> variables, const std::string& key) const {
  return FromEnvironment(variables, settings_.contains(key) ? settings_.at(key) : "");
}

AwsKeys AwsProfile::FetchKeys(const Waiting& wait) const {
  if (FromEnvironment({"AWS_NO_SIGN_REQUEST"}) == "YES") return {};
  if (const std::string id = FromEnvironment({"AWS_ACCESS_KEY_ID"}); !id.empty()) {
    const std::string secret = FromEnvironment({"AWS_SECRET_ACCESS_KEY"});
    if (secret.empty()) throw Error(kRefused, "AWS_ACCESS_KEY_ID", "it has no secret", "set AWS_SECRET_ACCESS_KEY too");
    return {id, secret, FromEnvironment({"AWS_SESSION_TOKEN"})};
  }
  Section now = Read().value_or(Section());
  if (now["aws_access_key_id"].empty() && !now["credential_process"].empty())
    return RunCredentialProcess(now["credential_process"], working_folder_, wait);
  return {now["aws_access_key_id"], now["aws_secret_access_key"], now["aws_session_token"]};
}

bool AwsProfile::has_other_source() const {
  return !Setting({"AWS_WEB_IDENTITY_TOKEN_FILE"}, "role_arn").empty() || settings_.contains("sso_account_id");
}

}  // namespace tensormount::remote
