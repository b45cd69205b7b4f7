#include "fuzz/exercise.h"

#include <climits>

#include "base/json.h"
#include "tree/tree.h"

namespace tensormount::fuzz {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

bool IsFileName(std::string_view name) {
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

void Walk(const Directory& directory, size_t max_entries) {
  for (size_t index = 0; index < std::min(directory.size(), max_entries); ++index) {
    const std::string name = directory.NameAt(index);
    Require(IsFileName(name) && directory.Find(name) == index);
    try {
      const Node node = directory.At(index);
      node.directory ? Walk(*node.directory, name == "views" ? SIZE_MAX : 3) : Exercise(*node.data);
    } catch (const Error&) {
      continue;
    }
  }
}

}  // namespace

void Exercise(const Source& source) {
  const uint64_t size = std::min<uint64_t>(source.size(), 300);
  try {
    for (const uint64_t offset : {uint64_t{0}, source.size() - size}) {
      Require(source.Read({offset, size}).size() == size);
    }
  } catch (const Error&) {
    return;
  }
}

void Exercise(Model model, Runtime& runtime) {
  for (const Tensor& tensor : model.tensors) {
    const CheckedSize size = tensor.dtype->BytesFor(tensor.shape);
    Require(!size || tensor.dtype->block_bytes == 0 || size == tensor.data->size());
  }
  // Each view of a broadcast tensor decodes whole blocks, which would leave little time for the parser.
  const bool is_small =
      std::ranges::all_of(model.tensors, [](const Tensor& one) { return one.data->size() < 64 * kKiB; });
  const std::vector<const View*> views(kViews.begin(), is_small ? kViews.end() : kViews.begin());
  Provenance provenance{.originals = model.other_members};
  const DirectoryPtr root = MakeTree(std::make_shared<Opened>(std::move(model), std::move(provenance)), views, runtime);
  const SourcePtr index = Resolve(root, "index.json").value().data;
  Require(Json::accept(index->Head(index->size()).text()));
  Walk(*root, SIZE_MAX);
}

}  // namespace tensormount::fuzz
