// Reads Marian's .bin format. It has a header for each item (tensor), then all the names, all the shapes, padding, and
// the data. There is no magic number, and no offsets are stored.
#include "formats/marian/marian.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"
#include "source/cursor.h"

namespace tensormount {
namespace {

struct ItemHeader {
  uint64_t name_size;  // Includes the terminating NUL.
  uint64_t type;
  uint64_t rank;
  uint64_t data_size;  // Includes padding.
};

struct Item {
  ItemHeader header;
  std::string name;
  Shape shape;
};

bool RecogniseMarian(const Probe& probe) {
  if (probe.head.size() < 16 || Load<uint64_t>(probe.head.data()) != marian::kVersion) return false;
  if (Load<uint64_t>(&probe.head[8]) == 0) return false;
  if (probe.head.size() < 16 + sizeof(ItemHeader)) return true;
  const auto first = Load<ItemHeader>(&probe.head[16]);
  return first.name_size > 0 && first.name_size < kMiB && first.type > 0xFF && first.type < kMiB;
}

std::string ReadName(Cursor& in, uint64_t size) {
  if (size == 0 || size > kMiB) in.Fail(fmt::format("a name claims to be {} bytes long", size), kFetchAgain);
  const std::string_view name = in.Take(size, "the names");
  if (name.find('\0') != size - 1) in.FailAt(in.offset() - size, "a name does not end where it should", kFetchAgain);
  return std::string(name.substr(0, size - 1));
}

Shape ReadShape(Cursor& in, const Item& item) {
  if (item.header.rank > kMaxDimensions) {
    in.Fail(fmt::format("{} claims {} dimensions", Quoted(item.name), item.header.rank), kFetchAgain);
  }
  Shape shape;
  while (shape.size() < item.header.rank) {
    const auto dimension = in.Read<int32_t>("the shapes");
    if (dimension < 0) in.Fail(Quoted(item.name) + " has a negative dimension", kFetchAgain);
    shape.push_back(dimension);
  }
  return shape;
}

std::vector<Item> ReadItems(Cursor& in) {
  const auto count = in.Read<uint64_t>("the item count");
  in.RequireRoom(count, sizeof(ItemHeader), "the item headers");
  RequireAtMost(count, kMaxTensors, "tensors", in.source()->name());
  std::vector<Item> items;
  while (items.size() < count) {
    items.push_back({in.Read<ItemHeader>("the item headers")});
    if (items.back().header.name_size == 0) in.Fail("an item has no name", kFetchAgain);
  }
  for (Item& item : items) item.name = ReadName(in, item.header.name_size);
  for (Item& item : items) item.shape = ReadShape(in, item);
  return items;
}

void AddStored(const Cursor& in, Item item, Extent stored, Model& model) {
  const DType* dtype = TypeOfCode(marian::kTypes, item.header.type);
  if (dtype == nullptr) {
    model.skipped.push_back({item.name, fmt::format("its type {:#x} is unknown", item.header.type)});
    return;
  }
  const bool is_opaque = dtype->block_bytes == 0;
  const bool has_multiplier = dtype->kind == DType::Kind::kQuantised && !is_opaque;
  const CheckedSize size = is_opaque ? stored.size : dtype->BytesFor(item.shape);
  if (!size || *size + (has_multiplier ? sizeof(float) : 0) > stored.size) {
    in.FailAt(stored.offset,
              fmt::format("{} has {} bytes, too few for {} of {}{}", Quoted(item.name), stored.size,
                          ShapeText(item.shape), dtype->name, has_multiplier ? " and a multiplier" : ""));
  }
  SourcePtr data = Slice(in.source(), {stored.offset, *size});

  const ElementOrder order = marian::OrderOf(dtype, item.name);
  Tensor tensor{std::move(item.name), dtype, std::move(item.shape), std::move(data), order};
  if (has_multiplier) tensor.multiplier = Load<float>(in.source()->Read({stored.offset + *size, sizeof(float)}).data());
  marian::AddItem(std::move(tensor), model);
}

Model ReadAllItems(Cursor& in) {
  std::vector<Item> items = ReadItems(in);
  in.Skip(in.Read<uint64_t>("the padding"), "the padding");
  Model model{.format = "marian"};
  for (Item& item : items) {
    const Extent stored = in.Skip(item.header.data_size, "the data of " + Quoted(item.name));
    AddStored(in, std::move(item), stored, model);
  }
  return model;
}

Model ReadMarianHeader(const Input& input) {
  Cursor in(input.file, sizeof marian::kVersion);
  return ReadAllItems(in);
}

Model ReadMarian(const Input& input) {
  Cursor in(input.file, sizeof marian::kVersion);
  Model model = ReadAllItems(in);
  NoteTrailing(input.file, in.offset(), model);
  return model;
}

}  // namespace

void marian::AddItem(Tensor item, Model& model) {
  if (item.name.starts_with(kSpecialPrefix) && item.dtype == &dtypes::kI8 && item.data->size() <= 16 * kMiB) {
    const Bytes text = item.data->Head(item.data->size());
    model.metadata.push_back({item.name, std::string(text.text().substr(0, text.text().find('\0')))});
  } else {
    model.tensors.push_back(std::move(item));
  }
}

const Format kMarian = {.recognise = RecogniseMarian, .read = ReadMarian, .read_header = ReadMarianHeader};

}  // namespace tensormount
