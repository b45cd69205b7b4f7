#include "pack/write/bases.h"

#include <map>

#include "pack/read/pack_folder.h"
#include "pack/read/plain_base.h"

namespace tensormount::pack {
namespace {

// Computes the tensor samples that an existing pack's manifest lacks. Format version 1 has no `Sketch`es or
// `Landmark`s, and in version 2 the `Landmark`s are optional.
void AddMissingSketches(std::span<BaseFile> files, const std::vector<FileToPack>& tensors, const Job& job) {
  std::map<std::string_view, const FileToPack*> by_path;
  for (const FileToPack& file : tensors) by_path[file.path] = &file;
  for (BaseFile& base : files) {
    const auto found = by_path.find(base.in_pack().path);
    if (found == by_path.end()) continue;
    if (base.sketched.lacks_landmarks()) base.sketched.TakeLandmarks(*found->second, job);
    if (base.in_pack().sha256) continue;
    base.sketched = SketchedFile::Of(*found->second, job);
    for (SketchedFile::Unit& unit : base.sketched.units)
      unit.depth = base.file.pack->HighestDepth(base.file.file, unit.region.extent);
  }
}

}  // namespace

Manifest::BaseFile BaseFile::DraftRecord() const {
  if (plain != nullptr) return plain->record;
  const Header& header = file.pack->shards().header();
  return {in_pack().sha256.value_or(Digest()), file.size(), file.pack->file_name(), in_pack().path,
          header.version == 1 ? std::optional(header.sha256) : std::nullopt};
}

Manifest::BaseFile BaseFile::Record(Job& job) const {
  Manifest::BaseFile record = DraftRecord();
  Job uncounted{job.read, job.threads};
  if (record.version_1_manifest) record.sha256 = uncounted.Sha256Of(*sketched.content);
  if (plain == nullptr) return record;
  plain->sha256 = plain->take_sha256(uncounted);
  record.sha256 = plain->sha256.value();
  record.plain.value().sample_hash = SampleHashOf(*file.plain, job.read);
  return record;
}

std::vector<BaseFile> ListBaseFiles(const Bases& bases, Runtime& runtime, const Job& job) {
  std::vector<BaseFile> files;
  std::set<Digest> seen;
  for (const Pack& base : bases.packs) {
    for (const std::shared_ptr<Contents>& member : base.with_bases->members()) {
      if (!seen.insert(member->shards().header().sha256).second) continue;
      const size_t first = files.size();
      for (uint32_t index = 0; index < member->manifest().files.size(); ++index) {
        if (member->manifest().files[index].link) continue;
        BaseFile& file = files.emplace_back();
        file.file = {member.get(), index};
        file.sketched = SketchedFile::Of(base.with_bases, *member, index, runtime);
        file.quickest_level = base.with_bases->quickest_level();
      }
      const std::span added = std::span(files).subspan(first);
      const auto is_incomplete = [](const BaseFile& one) {
        return !one.in_pack().sha256 || one.sketched.lacks_landmarks();
      };
      if (bases.find_tensors && std::ranges::any_of(added, is_incomplete))
        AddMissingSketches(added, bases.find_tensors(FilesOf(base.with_bases, *member, runtime)), job);
    }
  }
  for (const PlainBase& base : bases.plain) {
    BaseFile& file = files.emplace_back();
    file.file.plain = base.file.content;
    file.sketched = SketchedFile::Of(base.file, job);
    file.plain = &base;
  }
  return files;
}

}  // namespace tensormount::pack
