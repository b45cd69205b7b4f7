#include "ops/extract.h"

namespace tensormount {
namespace {

struct Copy {
  std::string path;
  SourcePtr data;
};

void Plan(const Node& node, const std::string& path, const StagedOutput& output, std::vector<Copy>& copies) {
  if (!node.directory) {
    copies.push_back({path, node.data});
    return;
  }
  output.CreateFolder(path);
  for (size_t index = 0; index < node.directory->size(); ++index) {
    Plan(node.directory->At(index), JoinPath(path, node.directory->NameAt(index)), output, copies);
  }
}

}  // namespace

void Extract(const Node& node, const Destination& destination, Job& job) {
  const StagedOutput output(destination);
  std::vector<Copy> copies;
  Plan(node, output.name(), output, copies);
  for (const Copy& copy : copies) job.total_bytes += copy.data->size();
  for (const Copy& copy : copies) {
    const File file = output.Create(copy.path);
    job.Stream(*copy.data, [&](ByteSpan bytes) { file.Write(bytes); });
  }
  output.Commit();
}

}  // namespace tensormount
