// Reads GGUF versions 2 and 3. A file has typed metadata, a description of each tensor, and an aligned data section.
// When a model is split into several files, each file has all three.
#include <fmt/format.h>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/gguf/ggml_types.h"
#include "formats/gguf/metadata.h"
#include "formats/read_model.h"
#include "formats/unread_bytes.h"
#include "source/compose.h"
#include "source/cursor.h"
#include "source/wrapper.h"

namespace tensormount {
namespace {

struct Record {
  std::string name;
  Shape shape;
  uint32_t type = 0;
  uint64_t offset = 0;
};

// Parses one file's header, front to back.
class GgufHeader {
 public:
  explicit GgufHeader(const SourcePtr& file) : in_(file, 4) {
    ReadVersion();
    tensor_count_ = reader_.ReadCount("the tensor records", 24, kMaxTensors);
    for (uint64_t left = reader_.ReadCount("the metadata", 13, kMaxTensors); left > 0; --left) {
      metadata_.push_back(reader_.ReadValueOf(reader_.ReadString("a key")));
    }
  }

  std::optional<uint64_t> Number(std::string_view key) const {
    const auto entry = std::ranges::find(metadata_, key, &MetadataEntry::key);
    if (entry == metadata_.end()) return std::nullopt;
    const std::optional<uint64_t> number = ParseWhole(entry->value);
    if (!number) in_.Fail(fmt::format("{} is not a whole number", key));
    return number;
  }

  // The file offset at which the tensor data ends, including padding, or nullopt if the last tensor's size is unknown.
  // Valid only after ReadTensors.
  std::optional<uint64_t> end() const { return end_; }

  Model ReadTensors() {
    std::vector<Record> records;
    while (records.size() < tensor_count_) records.push_back(ReadRecord());
    const uint64_t alignment = Number(gguf::kAlignmentKey).value_or(gguf::kDefaultAlignment);
    if (alignment == 0 || alignment > UINT32_MAX) in_.Fail(fmt::format("an alignment of {} makes no sense", alignment));
    std::vector<uint64_t> starts;
    std::ranges::transform(records, std::back_inserter(starts), &Record::offset);
    std::ranges::sort(starts);

    Model model{.format = "gguf", .metadata = std::move(metadata_)};
    end_ = RoundUp(in_.offset(), alignment);
    for (Record& record : records) {
      if (record.offset == starts.back()) {
        const DType* dtype = ggml::TypeOf(record.type);
        const CheckedSize end = Add(Add(RoundUp(in_.offset(), alignment), record.offset),
                                    dtype == nullptr ? std::nullopt : dtype->BytesFor(record.shape));
        end_ = end && end_ ? std::optional(std::max(*end_, RoundUp(*end, alignment))) : std::nullopt;
      }
      const auto next = std::ranges::upper_bound(starts, record.offset);
      const uint64_t room = next == starts.end() ? kMaxSize : *next - record.offset;
      AddTensor(std::move(record), RoundUp(in_.offset(), alignment), room, model);
    }
    return model;
  }

 private:
  void ReadVersion() {
    const std::string field(in_.Take(4, "the version"));
    // Detect the byte order from the version, since the magic does not show it. The version is a small non-zero uint32,
    // so its first two bytes are zero only in a big-endian file.
    if (Load<uint16_t>(field.data()) == 0) order_ = std::endian::big;
    in_.set_byte_order(order_);
    const auto version = Load<uint32_t>(field.data(), order_);
    if (version != 2 && version != 3) {
      in_.FailAt(4, fmt::format("GGUF version {} is unknown", version), "update tensormount", kUnsupported);
    }
  }

  Record ReadRecord() {
    constexpr std::string_view kWhat = "the tensor records";
    Record record{.name = reader_.ReadString(kWhat)};
    const auto rank = in_.Read<uint32_t>(kWhat);
    if (rank > kMaxDimensions) {
      in_.Fail(fmt::format("{} claims {} dimensions", Quoted(record.name), rank), kFetchAgain);
    }
    record.shape.resize(rank);
    for (size_t axis = rank; axis-- > 0;) record.shape[axis] = in_.Read<uint64_t>(kWhat);  // Stored innermost first.
    record.type = in_.Read<uint32_t>(kWhat);
    record.offset = in_.Read<uint64_t>(kWhat);
    return record;
  }

  void AddTensor(Record record, uint64_t data_start, uint64_t room, Model& model) const {
    const auto skip = [&](std::string reason) { model.skipped.push_back({record.name, std::move(reason)}); };
    const auto require_in_file = [&](uint64_t size) {
      const CheckedSize end = Add(Add(data_start, record.offset), size);
      if (size > 0 && (!end || *end > in_.source()->size())) {
        in_.FailAt(in_.source()->size(), "the file ends inside the data of " + Quoted(record.name), kFetchAgain);
      }
    };
    const DType* dtype = ggml::TypeOf(record.type);
    const CheckedSize size = dtype == nullptr ? std::nullopt : dtype->BytesFor(record.shape);
    // Forks of ggml reuse type ids for other types. So if a tensor's size or shape does not fit its type, skip the
    // tensor rather than reject the file.
    if (dtype == nullptr || !size || *size > room ||
        (!record.shape.empty() && record.shape.back() % dtype->block_elements != 0)) {
      require_in_file(1);
      return skip(dtype == nullptr ? fmt::format("its ggml type {} is unknown", record.type)
                                   : fmt::format("its shape or size does not fit ggml's {}", dtype->name));
    }
    require_in_file(*size);
    SourcePtr data = Slice(in_.source(), {*size > 0 ? data_start + record.offset : 0, *size});
    if (order_ == std::endian::big) data = ggml::FromBigEndianFile(std::move(data), *dtype);
    if (!data) return skip(fmt::format("{} has no agreed big-endian form", dtype->name));
    model.tensors.push_back({std::move(record.name), dtype, std::move(record.shape), std::move(data)});
  }

  Cursor in_;
  gguf::MetadataReader reader_{in_};
  std::endian order_ = std::endian::little;
  uint64_t tensor_count_ = 0;
  std::optional<uint64_t> end_;
  std::vector<MetadataEntry> metadata_;
};

bool RecogniseGguf(const Probe& probe) { return probe.head.starts_with("GGUF") || probe.head.starts_with("FUGG"); }

// For a name like x-00002-of-00003.gguf, returns the names of all the shards. For any other name, returns an empty
// list.
std::vector<std::string> PartNames(const Input& input) {
  const std::string name = WithoutWrapperSuffix(input.name);
  const size_t of = name.rfind("-of-");
  if (of == std::string::npos || of < 6 || name.size() < of + 9) return {};
  const uint64_t count = ParseWhole(name.substr(of + 4, 5)).value_or(0);
  std::vector<std::string> names;
  while (names.size() < count) {
    names.push_back(fmt::format("{}{:05}{}", name.substr(0, of - 5), names.size() + 1, name.substr(of)));
  }
  return names;
}

Model ReadToEnd(GgufHeader& header, const SourcePtr& file) {
  Model model = header.ReadTensors();
  // Look for trailing bytes only if no tensor was skipped. A skipped tensor may have a type from a fork of ggml, and be
  // larger than we computed, so the end of its data could be mistaken for trailing bytes.
  if (model.skipped.empty()) NoteTrailing(file, header.end().value_or(file->size()), model);
  return model;
}

void RequireNotJoined(GgufHeader& header, const SourcePtr& file, uint64_t count) {
  header.ReadTensors();
  const uint64_t end = header.end().value_or(file->size());
  if (end >= file->size() || !Trailing(file, end).is_model) return;
  throw FormatError(
      file->name(), end, "the parts of a split GGUF have been joined with `cat`, which they must not be",
      fmt::format("keep them apart, as NAME-00001-of-{:05}.gguf and so on, and open any one; `convert` joins them",
                  count));
}

Model ReadGgufSet(const Input& input, uint64_t count, std::optional<uint64_t> tensor_count) {
  const std::vector<std::string> names = PartNames(input);
  if (names.size() != count) {
    throw Error(kUnsupported, input.file->name(),
                fmt::format("it is one of {} parts, but its name does not say so", count),
                fmt::format("name them NAME-00001-of-{:05}.gguf and so on", count));
  }
  Model model = ReadSiblings(input, names, [&](const Input& part, size_t number) {
    GgufHeader header(part.file);
    if (header.Number("split.no") != number || header.Number("split.count") != count) {
      throw Error(kMalformed, part.file->name(), fmt::format("it is not part {} of {}", number + 1, count),
                  "restore the parts' names");
    }
    Model shard = ReadToEnd(header, part.file);
    std::erase_if(shard.metadata, [](const MetadataEntry& entry) { return entry.key == "split.no"; });
    return shard;
  });
  const auto is_tensor = [](const Skipped& one) {
    return one.kind == Skipped::Kind::kWeight && one.scope == Skipped::Scope::kTensor;
  };
  if (const size_t found = model.tensors.size() + std::ranges::count_if(model.skipped, is_tensor);
      found != tensor_count.value_or(found)) {
    throw Error(kMalformed, input.file->name(), fmt::format("its parts hold {} tensors, not {}", found, *tensor_count),
                "download all the parts from one revision");
  }
  return model;
}

Model ReadGguf(const Input& input) {
  GgufHeader header(input.file);
  const uint64_t count = header.Number("split.count").value_or(1);
  if (count > 1) {
    const std::optional<uint64_t> tensor_count = header.Number("split.tensors.count");
    RequireNotJoined(header, input.file, count);
    return ReadGgufSet(input, count, tensor_count);
  }
  Model model = ReadToEnd(header, input.file);
  if (model.skipped.empty()) model.verbatim = input.file;
  return model;
}

Model ReadGgufHeader(const Input& input) { return GgufHeader(input.file).ReadTensors(); }

}  // namespace

constexpr UsualName kGgufNames[] = {{"*.gguf"}};
const Format kGguf = {.recognise = RecogniseGguf,
                      .read = ReadGguf,
                      .members = PartNames,
                      .read_header = ReadGgufHeader,
                      .names = kGgufNames};

}  // namespace tensormount
