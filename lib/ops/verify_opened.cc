#include "ops/verify_opened.h"

#include "base/threads.h"
#include "remote/url.h"

namespace tensormount {
namespace {

std::vector<PublishedFile> FindPublished(const Provenance& provenance, const Runtime& runtime) {
  std::vector<PublishedFile> published;
  if (runtime.options.assume.edited) return published;
  for (const ModelFile& file : provenance.files) {
    std::optional<PublishedHash> hash;
    if (provenance.storage == Provenance::Storage::kPlainFiles && !file.disk_path().empty())
      hash = FindPublishedHash(file.disk_path());
    if (provenance.storage == Provenance::Storage::kServer) {
      const std::string path = Path(file.name).lexically_relative(provenance.originals->Describe(""));
      if (IsContainedPath(path)) hash = HashInListing(provenance.originals->Find(path).value_or(FolderEntry()));
    }
    if (hash) published.push_back({file, *hash});
  }
  return published;
}

// Checks each file in `model.published` against its hash, and adds any mismatch to `model.damage`. Returns the
// files that match.
std::vector<SourcePtr> CheckPublished(VerifiedModel& model, const Runtime& runtime, Job& job) {
  for (const PublishedFile& one : model.published) job.total_bytes += one.file.size;
  std::vector<SourcePtr> sound;
  ParallelInOrder(model.published.size(), job.threads, [&](size_t index) -> OrderedStep {
    PublishedFile& one = model.published[index];
    try {
      one.hash.Check(*one.file.stored, job, DivideUp(runtime.threads, model.published.size()));
      one.matches = true;
      return [&] { sound.push_back(one.file.stored); };
    } catch (const Error& damage) {
      damage.RethrowUnless(kDamage);
      return [&, message = runtime.Explain(damage)] { model.damage.push_back({message}); };
    }
  });
  return sound;
}

size_t CountWithoutChecksum(const Model& model, std::span<const SourcePtr> sound_files) {
  if (!sound_files.empty() && sound_files.size() == model.files.size() + model.inputs.size()) return 0;
  return std::ranges::count_if(DataNotCoveredBy(sound_files, model), [](const SourcePtr& data) {
    return data->size() > 0 && data->integrity() == Integrity::kNone;
  });
}

}  // namespace

void RequirePublishedHashes(const Opened& opened, const Runtime& runtime, Job& job) {
  if (!runtime.verify) return;
  Provenance local{.files = opened.Inspect().model.inputs};
  if (opened.provenance().storage == Provenance::Storage::kPlainFiles)
    std::ranges::copy(opened.provenance().files, std::back_inserter(local.files));
  std::erase_if(local.files, [](const ModelFile& file) { return remote::IsUrl(file.name); });
  const std::vector<PublishedFile> published = FindPublished(local, runtime);
  for (const PublishedFile& one : published) job.total_bytes += one.file.size;
  ParallelFor(published.size(), job.threads, [&](size_t index) {
    published[index].hash.Check(*published[index].file.stored, job, DivideUp(job.threads, published.size()));
  });
}

VerifiedModel VerifyOpened(const Opened& opened, Runtime& runtime, Job& job) {
  const auto [model, failure, exception] = opened.Inspect();
  if (!failure.empty()) runtime.Note("only the files are checked, because they do not open as one model: " + failure);
  VerifiedModel result{.name = opened.provenance().name(),
                       .has_only_files = !failure.empty(),
                       .tensors = model.tensors.size(),
                       .bytes = model.tensor_bytes(),
                       .bases = opened.provenance().bases,
                       .published = FindPublished(opened.provenance(), runtime),
                       .skipped = model.skipped};
  if (opened.provenance().storage == Provenance::Storage::kPack) result.parity = opened.provenance().parity;
  const std::vector<SourcePtr> sound_files = CheckPublished(result, runtime, job);
  for (Damage& damage : Verify(model, opened.provenance(), runtime, job, sound_files)) {
    result.damage.push_back(std::move(damage));
  }
  // Count the tensors without checksums only after Verify has read them. In a distributed checkpoint, we must read each
  // piece of a tensor to learn whether that piece has a checksum.
  result.without_checksum = CountWithoutChecksum(model, sound_files);
  return result;
}

}  // namespace tensormount
