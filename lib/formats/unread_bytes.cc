#include "formats/unread_bytes.h"

#include <fmt/core.h>

#include "base/text.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr uint64_t kLargestPadding = kMiB;
constexpr uint64_t kLongestTarPadding = 64 * kMiB;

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

void RequireOnlyTarPadding(const SourcePtr& tar, uint64_t end) {
  const Bytes rest = tar->Read(Extent{end, kLongestTarPadding}.Overlap({0, tar->size()}));
  const size_t padding = std::min(rest.text().find_first_not_of('\0'), rest.size());
  if (end + padding < tar->size()) Trailing(tar, end + padding).Fail();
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

}  // namespace tensormount
