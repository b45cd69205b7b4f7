#include "formats/writer.h"

#include "source/compress.h"

namespace tensormount {

void Output::WriteSingleFile(const Source& content) const {
  const auto file = staged.Create(staged.name());
  const Sink write = [&](ByteSpan bytes) { file.Write(bytes); };
  if (compression == Compression::kNone) {
    job.Stream(content, write);
  } else {
    Compress(content, compression == Compression::kZstd ? Codec::kZstd : Codec::kGzip, job, write);
  }
}

StagedOutput::NewFile Output::CreateInSet(const std::string& name) const {
  return staged.Create(JoinPath(staged.name(), name));
}

void Output::WriteInSet(const std::string& name, const Source& content) const {
  const auto file = CreateInSet(name);
  job.Stream(content, [&](ByteSpan bytes) { file.Write(bytes); });
}

std::vector<std::span<const Tensor>> GroupBySize(std::span<const Tensor> tensors, uint64_t limit) {
  std::vector<std::span<const Tensor>> groups;
  while (!tensors.empty()) {
    size_t count = 1;
    for (uint64_t bytes = tensors[0].data->size(); count < tensors.size(); ++count) {
      bytes += tensors[count].data->size();
      if (bytes > limit) break;
    }
    groups.push_back(tensors.first(count));
    tensors = tensors.subspan(count);
  }
  return groups;
}

std::string NoSuchType(const Tensor& tensor) { return "it has no type " + std::string(tensor.dtype->name); }

}  // namespace tensormount
