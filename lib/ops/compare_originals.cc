#include "ops/compare_originals.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "base/threads.h"
#include "open/open.h"
#include "ops/plain_base_rules.h"
#include "source/file_identity.h"

namespace tensormount {
namespace {

std::optional<uint64_t> FirstDifference(const Source& packed, const Source& original, Job& job) {
  std::optional<uint64_t> first;
  job.Map(original, 4 * kMiB, [&](Extent extent, const Bytes& expected) -> OrderedStep {
    const Bytes found = packed.Read(extent, job.read);
    const uint64_t same = found.text() == expected.text()
                              ? extent.size
                              : std::ranges::mismatch(found.span(), expected.span()).in1 - found.span().begin();
    return [&first, extent, same] {
      if (!first && same < extent.size) first = extent.offset + same;
    };
  });
  return first;
}

// Whether `entry` is download bookkeeping in a Hub repository, which huggingface_hub can recreate.
bool IsHubRecord(const FolderEntry& entry) {
  return entry.name == "refs" || entry.name == ".no_exist" || entry.name == "trees";
}

class Comparer {
 public:
  Comparer(const Folder& packed, Job& job) : packed_(packed), job_(job) {
    for (const FolderEntry& entry : packed.Walk()) {
      if (!entry.is_folder) sizes_.emplace(entry.name, entry.size);
    }
  }

  void CompareByName(const Originals& originals) {
    std::map<std::string, uint64_t> only_packed = sizes_;
    for (const FolderEntry& entry : originals.entries) job_.total_bytes += entry.is_folder ? 0 : entry.size;
    for (const FolderEntry& entry : originals.entries) {
      if (entry.is_folder) continue;
      const bool is_packed = only_packed.erase(entry.name) > 0;
      Report(originals, entry.name, is_packed ? Compare(entry.name, originals, entry) : "is not in the pack");
      if (entry.id) handled_ids_.insert(*entry.id);
    }
    for (const auto& [path, size] : only_packed) Report(originals, path, "is only in the pack");
    NoteLeftOut(originals);
  }

  // Checks that the contents of each file in `originals` are in the pack, under any name. This is needed when the pack
  // holds one snapshot from a Hugging Face cache. The rest of that cached repository has the same files under other
  // names.
  void FindByContent(const Originals& originals) {
    for (const FolderEntry& entry : originals.entries) {
      if (entry.is_folder || (entry.id && handled_ids_.contains(*entry.id))) continue;
      const bool is_packed = std::ranges::any_of(sizes_, [&](const auto& packed) {
        return packed.second == entry.size && Compare(packed.first, originals, entry).empty();
      });
      if (!is_packed) Report(originals, entry.name, "is not in the pack");
    }
    NoteLeftOut(originals);
  }

  Comparison Finish(const Runtime& runtime) && {
    runtime.files.RequireUnchanged(job_.read.stop);
    return std::move(result_);
  }

 private:
  std::string Compare(const std::string& packed_name, const Originals& originals, const FolderEntry& entry) try {
    const SourcePtr packed = packed_.Open(packed_name);
    compared_.push_back(originals.folder->Open(entry.name));
    const Source& original = *compared_.back();
    if (packed->size() != original.size()) {
      return fmt::format("has {} bytes, and the pack's copy {}", original.size(), packed->size());
    }
    const std::optional<uint64_t> offset = FirstDifference(*packed, original, job_);
    return offset ? fmt::format("differs from the pack's copy at byte {}", *offset) : "";
  } catch (const Error& failure) {
    failure.RethrowUnless(kCorrupt);
    return "cannot be compared, since the pack's copy is damaged";
  }

  void Report(const Originals& originals, const std::string& path, std::string_view what) {
    if (what.empty()) return;
    result_.differences.push_back(
        {Printable(fmt::format("{} {}", originals.folder->Describe(path), what)), {}, {path}});
  }

  void NoteLeftOut(const Originals& originals) {
    for (const FolderEntry& entry : originals.left_out) {
      result_.left_out.push_back(originals.folder->Describe(entry.name));
      if (entry.id) handled_ids_.insert(*entry.id);
    }
  }

  const Folder& packed_;
  Job& job_;
  std::map<std::string, uint64_t> sizes_;  // The sizes of the pack's files, by path.
  std::set<FileId> handled_ids_;
  // The original files are kept open, so that Finish() notices if one changed after it was compared.
  std::vector<SourcePtr> compared_;
  Comparison result_;
};

}  // namespace

Comparison CompareWithOriginals(const Place& packed, const std::string& source, const OpenOptions& options,
                                const Exclusion& is_excluded, Runtime& runtime, Job& job) {
  const Folder& files = *packed.pack->files;
  const Place place = (IsHubRepository(files) ? LocateWhole : Locate)(source, options, runtime);
  if (place.pack && IsSameFile(*place.pack->shards.front().stored, *packed.pack->shards.front().stored) &&
      place.folder->Describe("").substr(place.pack->shards.front().name.size()) ==
          files.Describe("").substr(packed.pack->shards.front().name.size())) {
    throw Error(kUsage, place.pack->shards.front().name, "this is the pack itself", "name what it was made from");
  }
  Comparer comparer(files, job);
  const Originals originals = ListOriginals(place, {}, is_excluded, runtime);
  RequireIndependentOf(originals, *packed.pack, job);
  comparer.CompareByName(originals);
  if (place.repository) {
    const auto is_record_or_excluded = [&](const FolderEntry& entry) {
      return IsHubRecord(entry) || is_excluded(entry);
    };
    comparer.FindByContent(ListOriginals({place.repository}, {}, is_record_or_excluded, runtime));
  }
  return std::move(comparer).Finish(runtime);
}

}  // namespace tensormount
