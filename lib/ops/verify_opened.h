#pragma once

// Verifies one opened model, including the hashes that its downloader left.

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
  bool has_only_files = false;     // The source is a pack in which no single model opens.
  std::optional<uint32_t> parity;  // A pack's parity, in percent. Other sources have no value.
  size_t tensors = 0;
  uint64_t bytes = 0;
  size_t without_checksum = 0;
  std::vector<std::string> bases;
  std::vector<PublishedFile> published;
  std::vector<Skipped> skipped;
  std::vector<Damage> damage;
  std::exception_ptr failure_to_open;  // If set, its message is the only entry of `damage`.
};

// Call before copying a model's tensors. Throws if a local file of the model does not match the hash that its
// downloader left. Remote files are not checked, since the copy would fetch their bytes again.
void RequirePublishedHashes(const Opened& opened, const Runtime& runtime, Job& job);

// Checks one model's files against their published hashes, and then runs Verify.
VerifiedModel VerifyOpened(const Opened& opened, Runtime& runtime, Job& job);

}  // namespace tensormount
