// Reads the two FlatBuffer formats that have no magic number: SameDiff's graph, and its ModelContainer. A
// ModelContainer may be split into shards.
#include <fmt/core.h>

#include <map>
#include <unordered_set>

#include "base/text.h"
#include "formats/flat/container.h"
#include "formats/flat/graph.h"
#include "formats/formats.h"
#include "model/joiner.h"

namespace tensormount {
namespace {

using flat::Container;

// Checks that the file starts with a plausible root table and vtable. FlatBuffer builders put both at the start of the
// file.
bool RecogniseFlatBuffer(const Probe& probe) {
  const std::string_view head = probe.head;
  if (head.size() < 16) return false;
  const int64_t root = Load<uint32_t>(head.data());
  if (root < 4 || root % 4 != 0 || root + 4 > std::ssize(head)) return false;
  const int64_t vtable = root - Load<int32_t>(&head[root]);
  if (vtable < 4 || vtable % 2 != 0) return false;
  // If the root table shares its vtable with another table, the vtable may lie beyond `head` and cannot be checked. In
  // that case, require only that the root table comes first in the file.
  if (vtable + 64 > std::ssize(head) && head.size() >= 4 * kKiB) return root <= 8;
  if (vtable + 4 > std::ssize(head)) return false;
  const auto entry = [&](int64_t at) { return Load<uint16_t>(&head[vtable + at]); };
  const int64_t vtable_size = entry(0);
  if (vtable_size < 6 || vtable_size > 64 || vtable_size % 2 != 0 || vtable + vtable_size > std::ssize(head)) {
    return false;
  }
  for (int64_t at = 4; at < vtable_size; at += 2) {
    if (entry(at) != 0 && (entry(at) < 4 || entry(at) + 4 > entry(2))) return false;
  }
  return true;
}

// Searches the folder of `first` for the other shards of the same model, going by each file's own shard information.
// The result is keyed by shard index. Unreadable files are ignored.
std::multimap<int, Container> FindSiblings(const Container& first) {
  const Input& input = first.input();
  const Container::Shard& own = first.shard().value();
  std::multimap<int, Container> siblings;
  for (const FolderEntry& entry : input.folder->Files()) {
    try {
      const SourcePtr stored = input.folder->Open(entry.name);
      if (stored->name() == input.stored->name() || Identify(Probe(stored)) != &kFlatBuffer) continue;
      std::optional<Container> other = Container::Open({input.folder, entry.name, stored, input.runtime});
      if (other && other->shard() && other->shard()->base_filename == own.base_filename &&
          other->shard()->count == own.count && other->shard()->index != own.index) {
        siblings.emplace(other->shard()->index, *other);
      }
    } catch (const Error& failure) {
      failure.RethrowUnless(kProblemWithFile);  // If this file was a shard, it is reported later as missing.
    }
  }
  return siblings;
}

bool IsInSet(const Container& container) { return container.shard() && container.shard()->count > 1; }

std::vector<Container> WholeSet(const Container& first) {
  if (!IsInSet(first)) return {first};
  std::multimap<int, Container> found = FindSiblings(first);
  found.emplace(first.shard()->index, first);
  std::vector<Container> set;
  for (int index = 0; index < first.shard()->count; ++index) {
    const auto shard = found.lower_bound(index);
    const std::string which =
        fmt::format("shard {} of the {} in set {}", index, first.shard()->count, Quoted(first.shard()->base_filename));
    if (found.count(index) == 0) {
      throw Error(kAbsent, first.input().file->name(), which + " is missing or unreadable", FetchMissingShard());
    }
    if (found.count(index) > 1) {
      throw Error(kMalformed, shard->second.input().file->name(),
                  fmt::format("both this and {} claim to be {}", std::next(shard)->second.input().name, which),
                  "move one of them away");
    }
    set.push_back(shard->second);
  }
  return set;
}

Model ReadContainerSet(const Container& first) {
  const std::vector<Container> set = WholeSet(first);
  Joiner rest(first.input().stored->name());
  Joiner graphs = rest;
  Model& model = rest.whole();
  Model& graph = graphs.whole();
  model.format = "modelcontainer";
  const auto absorb = [&](Container::Content content) {
    rest.Add(std::move(content.rest));
    graphs.Add(std::move(content.graph));
  };
  std::vector<std::pair<const Container*, size_t>> sections;
  for (const Container& shard : set) {
    if (shard.input().stored != first.input().stored) model.files.push_back(shard.input().AsModelFile());
    absorb(shard.root_content());
    for (size_t index = 0; index < shard.section_count(); ++index) sections.emplace_back(&shard, index);
  }
  ParallelInOrder(sections.size(), first.input().runtime.threads, [&](size_t index) -> OrderedStep {
    const auto& [shard, number] = sections[index];
    return [&absorb, content = shard->ReadSection(number)]() mutable { absorb(std::move(content)); };
  });

  std::unordered_set<std::string_view> in_arrays;
  if (!graph.tensors.empty()) {
    for (const Tensor& tensor : model.tensors) in_arrays.insert(tensor.name);
    for (const Skipped& skipped : model.skipped) in_arrays.insert(skipped.name);
  }
  // An arrays section can override any of the graph's tensors. So if a section is unreadable, any of those tensors may
  // be out of date, and all of them are skipped.
  const bool lost_a_section = FindWorstSkipped(model.skipped, Need::kNothingLost) != nullptr;
  std::erase_if(graph.tensors, [&](const Tensor& tensor) {
    if (in_arrays.contains(tensor.name)) return true;
    if (lost_a_section) {
      graph.skipped.push_back({tensor.name, "a damaged section may have replaced it", Skipped::Kind::kLost});
    }
    return lost_a_section;
  });
  rest.Add(std::move(graph));
  return std::move(model);
}

Model ReadFlatBuffer(const Input& input) {
  if (const std::optional<Container> container = Container::Open(input)) return ReadContainerSet(*container);
  flat::Tables tables(input.file, "the SameDiff graph", input.runtime);
  Model model = flat::ReadGraph(tables, tables.Root<flat::Table>(), input.runtime);
  tables.Remember();
  return model;
}

std::vector<std::string> ContainerMembers(const Input& input) {
  std::vector<std::string> names;
  if (const std::optional<Container> container = Container::Open(input); container && IsInSet(*container)) {
    for (const auto& sibling : FindSiblings(*container)) names.push_back(sibling.second.input().name);
  }
  return names;
}

}  // namespace

const Format kFlatBuffer = {RecogniseFlatBuffer, ReadFlatBuffer, ContainerMembers};

}  // namespace tensormount
