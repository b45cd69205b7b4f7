#pragma once

// Parses Hugging Face Hub URLs.

#include <optional>
#include <string>

namespace tensormount::remote {

// A parsed Hub URL. It is either hf://[KIND/]ORG/REPO[@REVISION][/PATH], or the web address of a file or folder.
struct HubAddress {
  // Returns nullopt for a URL that is not the Hub's. Throws for a malformed hf://.
  static std::optional<HubAddress> Parse(const std::string& url);

  bool is_bucket() const { return kind == "buckets"; }  // A storage bucket, which has no revisions.
  // The repository as written in a URL: "ORG/REPO" for a model, and for example "datasets/ORG/REPO" for other kinds.
  std::string place() const { return kind == "models" ? repository : kind + "/" + repository; }

  std::string endpoint;
  std::string kind;
  std::string repository;
  std::string revision;
  std::string path;
};

}  // namespace tensormount::remote
