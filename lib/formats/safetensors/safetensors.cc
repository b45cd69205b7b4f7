// safetensors: a u64 length, a JSON header of that length, and then the tensors' data with no gaps.
#include "formats/safetensors/safetensors.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"
#include "source/cursor.h"

namespace tensormount {
namespace {

struct Entry {
  std::string_view name;
  Extent extent;  // The tensor's data, with its offset counted from the end of the JSON header.
  std::string_view type_name;
  const DType* dtype = nullptr;  // Null if the type is unknown. `shape` is then not read.
  Shape shape;
};

bool RecogniseSafetensors(const Probe& probe) {
  const size_t brace = probe.head.find_first_not_of(" \t\r\n", 8);
  return brace != std::string_view::npos && probe.head[brace] == '{' && Load<uint64_t>(probe.head.data()) < 4 * kGiB;
}

[[noreturn]] void Reject(const Cursor& in, std::string_view name, std::string_view cause) {
  in.FailAt(8, fmt::format("tensor {} {}", Quoted(name), cause));
}

void ReadNumbers(const Cursor& in, simdjson::dom::key_value_pair tensor, std::string_view field, Shape& numbers) {
  simdjson::dom::array list;
  if (tensor.value[field].get(list) != simdjson::SUCCESS) Reject(in, tensor.key, fmt::format("has no {}", field));
  numbers.clear();
  numbers.reserve(list.size());
  for (const simdjson::dom::element number : list) {
    if (number.get(numbers.emplace_back()) != simdjson::SUCCESS) {
      Reject(in, tensor.key, fmt::format("has something other than a whole number in its {}", field));
    }
  }
}

void ReadMetadata(simdjson::dom::element metadata, Model& model) {
  simdjson::dom::object fields;
  if (metadata.get(fields) != simdjson::SUCCESS) return;
  model.has_metadata_table = true;
  // The key "format" only says which library saved the file. Set that entry's `describes_file` flag, which marks
  // metadata about the file rather than about the model.
  for (const auto [key, value] : fields) {
    model.metadata.push_back({std::string(key), MetadataText(value), key == "format"});
  }
}

// Returns the entries sorted by data offset.
std::vector<Entry> ReadEntries(const Cursor& in, simdjson::dom::object header, Model& model) {
  std::vector<Entry> entries;
  entries.reserve(header.size());
  PreferHugePages(entries.data(), entries.capacity() * sizeof(Entry));
  Shape range;
  for (const simdjson::dom::key_value_pair field : header) {
    const auto [name, description] = field;
    if (name == "__metadata__") {
      ReadMetadata(description, model);
      continue;
    }
    ReadNumbers(in, field, "data_offsets", range);
    if (range.size() != 2 || range[0] > range[1]) Reject(in, name, "has data_offsets that are not a range");
    Entry& entry = entries.emplace_back(Entry{name, {range[0], range[1] - range[0]}});
    if (description["dtype"].get(entry.type_name) != simdjson::SUCCESS) Reject(in, name, "has no dtype");
    entry.dtype = TypeOfCode(kSafetensorsTypes, entry.type_name);
    if (entry.dtype != nullptr) ReadNumbers(in, field, "shape", entry.shape);
  }
  if (!std::ranges::is_sorted(entries, {}, &Entry::extent)) std::ranges::stable_sort(entries, {}, &Entry::extent);
  // The safetensors library accepts a duplicate entry, and uses the last one.
  const auto same = [](const Entry& a, const Entry& b) { return a.extent == b.extent && a.name == b.name; };
  entries.erase(entries.begin(), std::unique(entries.rbegin(), entries.rend(), same).base());
  return entries;
}

void AddTensor(const Cursor& in, Entry& entry, Extent data, Model& model) {
  auto& [name, extent, type_name, dtype, shape] = entry;
  if (dtype == nullptr) {
    model.skipped.push_back({std::string(name), "its type " + Quoted(type_name) + " is unknown"});
    return;
  }
  if (dtype->BytesFor(shape) != data.size) {
    Reject(in, name, fmt::format("has {} bytes, which is not {} of {}", data.size, ShapeText(shape), type_name));
  }
  model.tensors.push_back({std::string(name), dtype, std::move(shape), Slice(in.source(), data)});
}

Model ReadTensors(Cursor& in) {
  const JsonInput header(*in.source(), in.Skip(in.Read<uint64_t>("the header"), "the header"), "the header");
  const uint64_t data_start = in.offset();

  Model model{.format = "safetensors"};
  std::vector<Entry> entries = ReadEntries(in, header.root(), model);
  model.tensors.reserve(entries.size());
  PreferHugePages(model.tensors.data(), entries.size() * sizeof(Tensor));
  for (Entry& entry : entries) {
    if (entry.extent.offset != in.offset() - data_start) {
      Reject(in, entry.name, "does not start where the one before ends");
    }
    if (entry.extent.size > in.remaining()) {
      in.Fail("the file ends inside the data of " + Quoted(entry.name), kFetchAgain);
    }
    AddTensor(in, entry, in.Skip(entry.extent.size, "the data"), model);
  }
  return model;
}

Model ReadSafetensorsHeader(const Input& input) { return ReadSafetensorsTensors(input.file); }

Model ReadSafetensors(const Input& input) {
  Cursor in(input.file);
  Model model = ReadTensors(in);
  if (in.remaining() > 0) Trailing(input.file, in.offset()).Fail();
  return model;
}

}  // namespace

Model ReadSafetensorsTensors(const SourcePtr& file) {
  Cursor in(file);
  return ReadTensors(in);
}

constexpr UsualName kSafetensorsNames[] = {{"*.safetensors"}};
const Format kSafetensors = {.recognise = RecogniseSafetensors,
                             .read = ReadSafetensors,
                             .read_header = ReadSafetensorsHeader,
                             .names = kSafetensorsNames};

}  // namespace tensormount
