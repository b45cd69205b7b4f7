#include "ops/extract.h"

#include <fmt/core.h>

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

std::vector<std::string> Extract(const Node& node, const Destination& destination, bool keep_going, Job& job) {
  const StagedOutput output(destination);
  std::vector<Copy> copies;
  Plan(node, output.name(), output, copies);
  for (const Copy& copy : copies) job.total_bytes += copy.data->size();
  std::atomic<uint64_t> lost = 0;
  if (keep_going) job.read.on_damage = [&](const CheckError&, uint64_t bytes) { lost += bytes; };
  std::vector<std::pair<std::string, uint64_t>> damaged;
  for (const Copy& copy : copies) {
    const File file = output.Create(copy.path);
    job.Stream(*copy.data, [&](ByteSpan bytes) { file.Write(bytes); });
    if (lost > 0) damaged.emplace_back(copy.path, lost.exchange(0));
  }
  job.read.on_damage = nullptr;

  std::vector<std::string> losses;
  for (const auto& [path, bytes] : damaged) {
    output.Rename(path, ".damaged");
    losses.push_back(fmt::format("{}.damaged: {} bytes failed their check, and are zeros there", path, bytes));
  }
  output.Commit();
  return losses;
}

}  // namespace tensormount
