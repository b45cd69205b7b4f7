#include "ops/extract.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tensormount {
namespace {

struct Copy {
  std::string path;
  SourcePtr data;
  Attributes attributes;
};

void Plan(const Node& node, const std::string& path, Attributes attributes, const StagedOutput& output,
          std::vector<Copy>& copies) {
  attributes.LimitTo(node.attributes);
  if (!node.directory) {
    copies.push_back({path, node.data, attributes});
    return;
  }
  output.CreateFolder(path, attributes);
  for (size_t index = 0; index < node.directory->size(); ++index) {
    Plan(node.directory->At(index), JoinPath(path, node.directory->NameAt(index)), attributes, output, copies);
  }
}

// Of a model in one file and an index for the same name, some loaders take the one and some the other.
void RequireNoRival(const std::vector<Copy>& copies, const Path& parent) {
  constexpr std::string_view kIndex = ".index.json";
  for (const Copy& copy : copies) {
    const std::string rival = copy.path.ends_with(kIndex) ? copy.path.substr(0, copy.path.size() - kIndex.size())
                                                          : copy.path + std::string(kIndex);
    if (Path(rival).filename().native().size() > NAME_MAX || !LinkStatus(parent / rival) ||
        std::ranges::count(copies, rival, &Copy::path) > 0) {
      continue;
    }
    throw Error(
        kRefused, (parent / rival).native(),
        "it is from another model, and could be loaded in place of " + Quoted(Path(copy.path).filename().native()),
        "move it away, or choose another destination");
  }
}

}  // namespace

std::vector<std::string> Extract(const Node& node, const std::string& source, const Destination& destination,
                                 bool keep_going, Runtime& runtime, Job& job) {
  std::vector<std::string> losses;
  const std::vector<Skipped> omissions = node.directory ? node.directory->Omissions() : std::vector<Skipped>();
  if (!keep_going) Require(Need::kEveryWeight, omissions, source);
  for (const Skipped& omission : omissions) {
    if (Breaks(omission, Need::kEveryWeight))
      losses.push_back(Quoted(omission.name) + " is left out: " + omission.reason);
  }

  const StagedOutput output(destination, runtime);
  std::vector<Copy> copies;
  Plan(node, output.name(), {}, output, copies);
  RequireNoRival(copies, output.destination().parent_path());
  for (const Copy& copy : copies) job.total_bytes += copy.data->size();

  std::atomic<uint64_t> lost = 0;
  if (keep_going) job.read.on_damage = [&](const Error&, uint64_t bytes) { lost += bytes; };
  std::vector<std::pair<std::string, uint64_t>> damaged;
  for (const Copy& copy : copies) {
    const auto file = output.Create(copy.path, copy.attributes);
    job.Stream(*copy.data, [&](ByteSpan bytes) { file.Write(bytes); });
    if (lost > 0) damaged.emplace_back(copy.path, lost.exchange(0));
  }
  job.read.on_damage = nullptr;
  for (const auto& [path, bytes] : damaged) {
    output.Rename(path, ".damaged");
    losses.push_back(fmt::format("{}.damaged: {} bytes failed their check, and are zeros there", path, bytes));
  }
  output.Commit();
  return losses;
}

}  // namespace tensormount
