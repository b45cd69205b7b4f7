#pragma once

#include <ctime>
#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "remote/helper.h"

// Settings and credentials, from where AWS's own tools keep them. Its C libraries are not in Debian 12.
namespace tensormount::remote {

struct AwsKeys {
  std::string id;  // Empty for none.
  std::string secret;
  std::string token;
  std::optional<time_t> expiry;

  bool operator==(const AwsKeys&) const = default;
};

class AwsProfile {
 public:
  // Throws if AWS_PROFILE names none.
  AwsProfile();

  // From the first of the variables that is set, or else from the profile. Empty if neither has it.
  std::string Setting(std::initializer_list<const char*> variables, const std::string& key) const;
  // As they are now: it reads the files again, or runs the profile's credential_process.
  AwsKeys FetchKeys(const Waiting& wait) const;
  // Whether the credentials are to come from a role, single sign-on or a web identity.
  bool has_other_source() const;

 private:
  using Section = std::map<std::string, std::string>;

  // None if neither file has it.
  std::optional<Section> Read() const;

  std::string name_;
  Path config_;
  Path credentials_;
  Path working_folder_ = std::filesystem::absolute(".");
  Section settings_;
};

// The keys and values of one section of such a file, with those of a nested block as "block.key".
std::optional<std::map<std::string, std::string>> ReadAwsSection(std::string_view text, std::string_view heading);

}  // namespace tensormount::remote
