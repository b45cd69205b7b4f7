#include "pack/read/plain_base.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"

namespace tensormount::pack {
namespace {

bool IsSafeWord(std::string_view text) {
  const auto is_safe = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || std::string_view("._-/").find(c) != std::string_view::npos;
  };
  return !text.empty() && text.front() != '-' && IsContainedPath(text) && std::ranges::all_of(text, is_safe);
}

// Returns the shell command that downloads `wanted`. IsOnHub(wanted) must be true. Set `replaces_file` to add
// --force-download. Without that flag, `hf` keeps the copy in its cache, even if the copy has been modified.
std::string DownloadCommand(const Manifest::BaseFile& wanted, bool replaces_file) {
  const Manifest::PlainFile& plain = wanted.plain.value();
  return fmt::format("`hf download {}{} --revision {}{}`", plain.repository,
                     IsSafeWord(wanted.path) ? " " + wanted.path : "", plain.revision,
                     replaces_file ? " --force-download" : "");
}

}  // namespace

uint64_t SampleHashOf(const Source& file, const ReadOptions& options) {
  constexpr uint64_t kWindows = 16;
  const uint64_t window = std::min(file.size(), 4 * kKiB);
  uint64_t hash = 0;
  for (uint64_t index = 0; index < kWindows; ++index)
    hash = FastHash(file.Read({(file.size() - window) / (kWindows - 1) * index, window}, options).span(), hash);
  return hash;
}

bool IsOnHub(const Manifest::BaseFile& file) {
  return file.plain && IsSafeWord(file.plain->repository) && IsSafeWord(file.plain->revision);
}

Error MissingPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted,
                       const std::string& mismatched_file) {
  const std::string from = IsOnHub(wanted) ? wanted.plain->repository : Quoted(wanted.pack_name);
  const std::string cause =
      fmt::format("its base is missing: {}{}, with SHA-256 {}{}", Quoted(wanted.path),
                  wanted.path == wanted.pack_name ? "" : " of " + from, Hex(wanted.sha256),
                  mismatched_file.empty() ? "" : "; " + mismatched_file + " has changed, or is another file");
  if (!IsOnHub(wanted))
    return {
        kAbsent, dependent, cause, {"put the original beside the pack, or name its folder with ", Term::kBasesOption}};
  const std::string command = DownloadCommand(wanted, !mismatched_file.empty());
  return {kAbsent, dependent, cause, {"run " + command + ", or name a folder that has it with ", Term::kBasesOption}};
}

Error ChangedPlainBase(const std::string& dependent, const Manifest::BaseFile& wanted, const std::string& file) {
  return {
      kCorrupt, file, fmt::format("this base of {} has changed since the pack was written", dependent),
      "put the original back, or " + (IsOnHub(wanted) ? "run " + DownloadCommand(wanted, true) : "download it again")};
}

}  // namespace tensormount::pack
