#pragma once

// Reads settings and credentials from where AWS's own tools keep them. We do not use AWS's C libraries for this,
// because Debian 12 does not package them.

#include <ctime>
#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "remote/helper.h"

namespace tensormount::remote {

struct AwsKeys {
  std::string id;  // Empty if there are no credentials.
  std::string secret;
  std::string token;
  std::optional<time_t> expiry;

  bool operator==(const AwsKeys&) const = default;
};

class AwsProfile {
 public:
  // Throws if AWS_PROFILE names a profile that does not exist.
  AwsProfile();

  // Returns the first of the environment `variables` that is set, or else the profile's value for `key`. The result is
  // empty if there is neither.
  std::string Setting(std::initializer_list<const char*> variables, const std::string& key) const;
  // Returns the current credentials. Each call reads the files again, or runs the profile's credential_process.
  AwsKeys FetchKeys(const Waiting& wait) const;
  // Whether the profile gets its credentials from an IAM role, single sign-on or a web identity. FetchKeys supports
  // none of these.
  bool has_other_source() const;

 private:
  using Section = std::map<std::string, std::string>;

  // The profile's settings from the credentials and config files, or nullopt if neither has the profile.
  std::optional<Section> Read() const;

  std::string name_;
  Path config_;
  Path credentials_;
  Path working_folder_ = std::filesystem::absolute(".");
  Section settings_;
};

// The keys and values of one section of an AWS config file. Keys in a nested block are named "block.key".
std::optional<std::map<std::string, std::string>> ReadAwsSection(std::string_view text, std::string_view heading);

}  // namespace tensormount::remote
