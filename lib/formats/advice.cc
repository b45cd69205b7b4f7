#include "formats/advice.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr uint64_t kLargestPointer = kKiB;
constexpr uint64_t kLargestPadding = kMiB;

// If `name` looks like a piece made by `split` or an uploader, returns the name of the original file.
std::optional<std::string> WholeOfPiece(const std::string& name) {
  for (const char* mark : {".part", "-part", "_part", "-split-"}) {
    const size_t at = name.rfind(mark);
    if (at != std::string::npos && name.find('.', at + 1) == std::string::npos) return name.substr(0, at);
  }
  const bool is_counted =
      MatchesGlob("*.[0-9][0-9]", name) || MatchesGlob("*.[0-9][0-9][0-9]", name) || MatchesGlob("*[.-]a[a-z]", name);
  return is_counted ? std::optional(name.substr(0, name.find_last_of(".-"))) : std::nullopt;
}

// Whether `names` are pieces of one file. They are not if the second is a model itself, or if they are a pack's shards,
// which must stay separate.
bool ArePieces(const Folder& folder, const std::string& whole, std::span<const std::string> names) {
  if (names.size() == 1) return MatchesGlob("*.part[0-9]*of[0-9]*", names[0]);
  const Probe second(folder.Open(names[1]));
  return !whole.ends_with(".tmpack") && !IsLfsPointer(second.head) && Identify(second) == nullptr;
}

Error CutIntoPieces(const Folder& folder, const std::string& whole, std::span<const std::string> names) {
  return {kUnsupported, folder.Describe(whole), "it has been cut into pieces, as " + Listed(names),
          "join all of them in order with `cat`, into a file of this name"};
}

// `path` is the file that an error is about.
std::optional<Error> BetterError(const std::string& path, const Folder& folder) try {
  std::map<std::string, std::vector<std::string>> pieces;
  for (const FolderEntry& file : folder.Files()) {
    if (const std::optional<std::string> whole = WholeOfPiece(file.name)) pieces[*whole].push_back(file.name);
    if (folder.Describe(file.name) == path && !ReadLfsPointer(*folder.Open(file.name)).empty())
      return Error(kMalformed, path, kLfsCause, kLfsRemedy);
  }
  const auto is_at_fault = [&](const std::string& name) { return folder.Describe(name) == path; };
  for (const auto& [whole, names] : pieces) {
    const bool is_meant = std::ranges::any_of(names, is_at_fault) || (is_at_fault(whole) && !folder.Find(whole));
    if (is_meant && ArePieces(folder, whole, names)) return CutIntoPieces(folder, whole, names);
  }
  return std::nullopt;
} catch (const Error& looking) {
  looking.RethrowUnless(kProblemWithFile);
  return std::nullopt;
}

}  // namespace

Trailing::Trailing(const SourcePtr& whole, uint64_t model_end) : file(whole), end(model_end) {
  const auto starts_model = [&] { return Identify(Probe(Slice(file, {end, file->size() - end}))) != nullptr; };
  is_model = UnlessDamaged(starts_model).value_or(false);
  cause = is_model ? "another model follows this one, as when files are joined with `cat`"
                   : "the file goes on for " + Counted(file->size() - end, "byte") + " after its model ends";
  remedy = is_model
               ? fmt::format("keep them as separate files: `head -c {}` gives the first, and `tail -c +{}` the rest",
                             end, end + 1)
               : fmt::format("cut it to {0} bytes, with `truncate -s {0}`", end);
}

void Trailing::Fail() const { throw FormatError(file->name(), end, cause, remedy); }

void NoteTrailing(const SourcePtr& file, uint64_t end, Model& model) {
  if (end >= file->size()) return;
  const uint64_t size = file->size() - end;
  if (size <= kLargestPadding && file->Read({end, size}).text().find_first_not_of('\0') == std::string_view::npos)
    return;
  const Trailing trailing(file, end);
  model.skipped.push_back({fmt::format("bytes {} to {}", end, file->size() - 1),
                           trailing.cause + "; " + trailing.remedy,
                           trailing.is_model ? Skipped::Kind::kWeight : Skipped::Kind::kStray,
                           trailing.is_model ? Skipped::Scope::kFile : Skipped::Scope::kTensor});
}

void NoteUnseenWeights(const Input& input, Model& model) {
  if (!model.tensors.empty() || input.format.is_index || input.file->size() < kMiB ||
      FindWorstSkipped(model.skipped, Need::kEveryWeight) != nullptr) {
    return;
  }
  uint64_t shown = 0;
  for (const MetadataEntry& entry : model.metadata) shown += entry.key.size() + entry.value.size();
  if (shown > input.file->size() / 8) return;
  model.skipped.push_back({input.name, "most of it is neither tensors nor metadata, and may be weights in another form",
                           Skipped::Kind::kWeight, Skipped::Scope::kFile});
}

bool IsLfsPointer(std::string_view head) { return head.starts_with("version https://git-lfs"); }

std::string ReadLfsPointer(const Source& file) {
  if (file.size() > kLargestPointer) return "";
  const Bytes content = file.Head(kLargestPointer);
  return IsLfsPointer(content.text()) ? std::string(content.text()) : "";
}

void RequireNoLfsPointer(const Source& file) {
  if (!ReadLfsPointer(file).empty()) throw Error(kMalformed, file.name(), kLfsCause, kLfsRemedy);
}

void ThrowAdviceOn(const Error& failure, const Folder& folder) {
  if (!failure.Is({kAbsent, kBadContent})) return;
  if (const std::optional<Error> better = BetterError(failure.path(), folder)) throw Error(*better);
}

}  // namespace tensormount
