#include "formats/flat/array.h"

#include <fmt/core.h>

#include "base/text.h"
#include "model/layout.h"
#include "model/limits.h"
#include "source/compose.h"

namespace tensormount::flat {
SourcePtr StorageOf(Tables& tables, const fb::FlatArray& array) {
  if (array.buffer() != nullptr && array.buffer()->size() > 0) return tables.Payload(array.buffer());
  std::vector<SourcePtr> chunks;
  for (const fb::BufferChunk* chunk : Elements(array.chunks())) chunks.push_back(tables.Payload(chunk->data()));
  return Concat(std::move(chunks));
}

Skipped Unservable(std::string name, fb::ElementType type) {
  if (type >= fb::ElementType::Utf8 && type <= fb::ElementType::Utf32) {
    return {std::move(name), "it holds strings", Skipped::Kind::kStrings};
  }
  return {std::move(name), fmt::format("its type {} is unknown", static_cast<int>(type))};
}

void AddArray(Tables& tables, const fb::FlatArray& array, std::string name, fb::ElementType declared, Runtime& runtime,
              Model& model) {
  constexpr int64_t kSparseOrCompressedFlags = 2 | 4;
  const std::vector<int64_t> record = tables.Numbers(array.shape());
  const size_t rank = record.size() / 2 - 2;
  if (record.size() < 4 || record.size() % 2 != 0 || rank > kMaxDimensions ||
      static_cast<uint64_t>(record[0]) != rank) {
    tables.Fail("gives " + Quoted(name) + " a shape record that is damaged, or from before 2018");
  }
  const auto numbers = std::span(record).subspan(1);
  Shape shape(numbers.begin(), numbers.begin() + record[0]);
  const Strides strides(numbers.begin() + record[0], numbers.begin() + 2 * record[0]);
  const int64_t flags = numbers[2 * rank];

  const bool is_empty = (flags & kEmptyFlag) != 0;
  // Old writers recorded the wrong type in empty arrays, so for those prefer the type that the variable declares.
  const fb::ElementType type = is_empty && declared != fb::ElementType::Inherit ? declared : array.type();
  const DType* dtype = TypeOfCode(kTypes, type);
  SourcePtr storage = StorageOf(tables, array);
  if (dtype == nullptr) {
    model.skipped.push_back(Unservable(std::move(name), type));
    return;
  }
  if (array.is_external() || (flags & kSparseOrCompressedFlags) != 0) {
    model.skipped.push_back(
        {std::move(name), array.is_external() ? "its data is in an external file" : "it is sparse or compressed"});
    return;
  }
  if (is_empty && Product(shape) != 0) shape = {0};
  const CheckedSize needed = Multiply(ElementsSpanned(shape, strides), dtype->block_bytes);
  if (!needed || *needed > storage->size() ||
      std::ranges::any_of(shape, [](uint64_t size) { return size > kMaxSize; })) {
    tables.Fail(fmt::format("gives {} too little data for {} of {}", Quoted(name), ShapeText(shape), dtype->name));
  }
  SourcePtr data = Gather(std::move(storage), dtype->block_bytes, shape, strides, runtime);
  if (array.byte_order() == 1) data = FromBigEndian(std::move(data), *dtype);
  model.tensors.push_back({std::move(name), dtype, std::move(shape), std::move(data)});
}

}  // namespace tensormount::flat
