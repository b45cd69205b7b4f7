#pragma once

// Parses Hugging Face Hub URLs.

#include <optional>
#include <string>

namespace tensormount::remote {

// hf://[KIND/]ORG/REPO[@REVISION][/PATH], or the address of a file or folder on the Hub's site.
struct HubAddress {
  // Returns nullopt for a URL that is not the Hub's. Throws for a malformed hf://.
  static std::optional<HubAddress> Parse(const std::string& url);

  bool is_bucket() const { return kind == "buckets"; }  // Buckets have no revisions.
  // The repository as written in a URL, where models have no kind prefix.
  std::string place() const { return kind == "models" ? repository : kind + "/" + repository; }

  std::string endpoint;
  std::string kind;
  std::string repository;
  std::string revision;
  std::string path;
};

}  // namespace tensormount::remote
