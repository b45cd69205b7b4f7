#include "ops/hashes.h"

#include "base/threads.h"

namespace tensormount {

std::vector<Digest> HashTensors(const Model& model, std::span<const uint32_t> selection, Job& job) {
  std::vector<Digest> hashes(selection.size());
  for (const uint32_t index : selection) job.total_bytes += model.tensors[index].data->size();
  ParallelFor(selection.size(), job.threads, [&](size_t i) {
    hashes[i] = Sha256Of(*model.tensors[selection[i]].data, job.read);
    job.done_bytes += model.tensors[selection[i]].data->size();
  });
  return hashes;
}

void HashFiles(const Folder& folder, std::span<FolderEntry> files, Job& job) {
  for (const FolderEntry& file : files) job.total_bytes += file.size;
  ParallelFor(files.size(), job.threads, [&](size_t index) {
    files[index].sha256 = Sha256Of(*folder.Open(files[index].name), job.read);
    job.done_bytes += files[index].size;
  });
}

}  // namespace tensormount
