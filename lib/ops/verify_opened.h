#pragma once

// Verifies one opened model. That includes checking its files against published hashes, such as those that a Hugging
// Face download records.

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
  // True if this is a pack whose contents do not open as a single model. Its files were checked, but not its tensors.
  bool has_only_files = false;
  // For a pack, the amount of error-correction data as a percentage of its data. Unset for anything else.
  std::optional<uint32_t> parity;
  size_t tensors = 0;
  uint64_t bytes = 0;
  size_t without_checksum = 0;
  std::vector<std::string> bases;
  std::vector<PublishedFile> published;
  std::vector<Skipped> skipped;
  std::vector<Damage> damage;
  // If set, the model failed to open, and this error's message is the only entry of `damage`.
  std::exception_ptr failure_to_open;
};

// Call this before copying a model's tensors. Throws if a local file of the model does not match the hash that was
// recorded when it was downloaded. Remote files are not checked, since they would be downloaded once for the check and
// again for the copy.
void RequirePublishedHashes(const Opened& opened, const Runtime& runtime, Job& job);

// Checks one model's files against the hashes published for them, such as by the Hugging Face Hub, and
// then runs Verify.
VerifiedModel VerifyOpened(const Opened& opened, Runtime& runtime, Job& job);

}  // namespace tensormount
