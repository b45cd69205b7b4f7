#pragma once

#include <exception>
#include <string>
#include <vector>

#include "open/opened.h"
#include "open/published.h"
#include "ops/verify.h"

namespace tensormount {

struct PublishedFile {
  ModelFile file;
  PublishedHash hash;
  bool matches = false;
};

struct VerifiedModel {
  std::string name;
  bool has_only_files = false;  // A pack in which no one model opens.
  size_t tensors = 0;
  uint64_t bytes = 0;
  size_t without_checksum = 0;
  std::vector<std::string> bases;
  std::vector<PublishedFile> published;
  std::vector<Skipped> skipped;
  std::vector<Damage> damage;
  std::exception_ptr failure_to_open;  // Its text is the one piece of `damage`.
};

// For a command that is about to copy a model's tensors. Throws unless each local file of it has the hash that its
// downloader left, if any. A server's files are not checked, since the copy would fetch their bytes anew.
void RequireSoundDownload(const Opened& opened, const Runtime& runtime, Job& job);

// Checks one model's files against their published hashes, and then runs Verify.
VerifiedModel VerifyOpened(const Opened& opened, Runtime& runtime, Job& job);

}  // namespace tensormount
