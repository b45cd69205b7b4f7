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

}  // namespace tensormount
