#include "model/model.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"

namespace tensormount {
namespace {

template <typename T>
void MoveAll(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

}  // namespace

std::string ShapeText(const Shape& shape) { return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x")); }

std::string_view NameOf(Order order) {
  constexpr std::array kNames = {"row-major", "transposed", "cpu-specific"};
  return kNames.at(static_cast<size_t>(order));
}

uint64_t Model::tensor_bytes() const {
  uint64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.data->size();
  return total;
}

std::string Model::FailureText() const {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& cause) {
    return cause.what();
  }
  return "";
}

void Model::Absorb(Model shard) {
  if (format.empty()) format = shard.format;
  if (!shard.metadata.empty()) {
    std::set<std::pair<std::string_view, std::string_view>> known;
    for (const MetadataEntry& entry : metadata) known.emplace(entry.key, entry.value);
    std::erase_if(shard.metadata, [&](const MetadataEntry& entry) { return known.contains({entry.key, entry.value}); });
  }

  MoveAll(shard.tensors, tensors);
  MoveAll(shard.metadata, metadata);
  MoveAll(shard.skipped, skipped);
  MoveAll(shard.checks, checks);
  MoveAll(shard.files, files);
}

void RequireUndamaged(const Model& model) {
  const auto lost = std::ranges::find_if(model.skipped, &Skipped::is_damage);
  if (lost == model.skipped.end()) return;
  throw CheckError(model.files.front().name, fmt::format("{} is lost ({})", Quoted(lost->name), lost->reason),
                   "use an intact copy");
}

}  // namespace tensormount
