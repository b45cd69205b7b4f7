// Reads TensorFlow checkpoints. The data is in files named PREFIX.data-N-of-M. PREFIX.index says where in those files
// each tensor, or each slice of a partitioned tensor, is stored.
#include <fmt/core.h>

#include "base/text.h"
#include "formats/checkpoint/boxed_tensor.h"
#include "formats/formats.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/types.h"
#include "formats/unread_bytes.h"
#include "model/layout.h"
#include "source/checked.h"
#include "source/compose.h"
#include "source/wrapper.h"

namespace tensormount {
namespace tensorflow {
namespace {

// Encodes a number in TensorFlow's OrderedCode, whose bytes sort in numerical order. The index's key for a tensor slice
// contains the slice's start and length in this encoding.
std::string Ordered(std::optional<uint64_t> number) {
  if (!number) return "\x7F";  // This encodes -1, which means the whole axis.
  size_t size = 1;
  while (size < 8 && *number >> (7 * size - 1) != 0) ++size;
  const uint64_t marked = *number | (~uint64_t{0} << 7 * size);
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(marked >> 8 * size);
  return bytes;
}

std::string StartOfSliceKeys(const std::string& name, size_t rank) {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xFF') key += static_cast<char>(~c);
  }
  key += std::string_view("\0\1", 2);
  return rank == 0 ? key + '\0' : key + '\1' + static_cast<char>(rank);
}

class Bundle {
 public:
  explicit Bundle(const Input& input) : input_(input), table_(ReadTable(input.file)), in_(table_.bytes) {
    if (!table_.values.contains(""))
      throw Error(kUnsupported, input.file->name(), "this table is not a checkpoint's index", kExportAgain);
    protobuf::ForEachField(in_, table_.values.at(""), [&](const protobuf::Field& field) {
      if (field.number == 1 && field.wire == protobuf::Wire::kSized)
        throw Error(kUnsupported, input.file->name(), "this is a checkpoint from before TensorFlow 1.0",
                    "restore it and save it again");
      if (field.number == 1) shard_count_ = field.value;
      if (field.number == 2) is_big_endian_ = field.value == 1;
    });
    RequireAtMost(shard_count_, kMaxShards, "shards", input.file->name());
  }

  std::vector<std::string> ShardNames() const {
    std::vector<std::string> names;
    while (names.size() < shard_count_)
      names.push_back(fmt::format("{}.data-{:05}-of-{:05}", input_.Stem(), names.size(), shard_count_));
    for (std::string& name : names) name = JoinPath(Path(input_.name).parent_path(), name);
    return names;
  }

  Model Read() && {
    for (const std::string& name : ShardNames()) shards_.push_back(input_.RawSibling(name, model_));
    for (const auto& [name, value] : table_.values) {
      if (!name.empty() && name.front() != '\0') AddTensor(name, ReadEntry(value));
    }
    for (size_t shard = 0; shard < shards_.size(); ++shard) {
      if (FindWorstSkipped(model_.skipped, Need::kAllData) == nullptr)
        NoteTrailing(shards_[shard], ends_[shard], model_);
    }
    return std::move(model_);
  }

 private:
  struct Entry {
    Extent message;
    uint64_t type = 0;
    Shape shape;
    uint64_t shard = 0;
    Extent data;
    uint32_t masked_crc = 0;
    bool has_slices = false;
  };
  enum EntryField : uint64_t { kType = 1, kShape, kShard, kOffset, kSize, kCrc, kSlice };

  Entry ReadEntry(Extent message) {
    Entry entry{message};
    protobuf::ForEachField(in_, message, [&](const protobuf::Field& field) {
      if (field.number == kType) entry.type = field.value;
      if (field.number == kShape) entry.shape = ReadShape(in_, field.body);
      if (field.number == kShard) entry.shard = field.value;
      if (field.number == kOffset) entry.data.offset = field.value;
      if (field.number == kSize) entry.data.size = field.value;
      if (field.number == kCrc) entry.masked_crc = field.value;
      entry.has_slices |= field.number == kSlice;
    });
    return entry;
  }

  SourcePtr StoredBytes(const std::string& name, const Entry& entry) {
    if (entry.shard >= shards_.size()) in_.FailAt(entry.message.offset, "tensor " + Quoted(name) + " is in no shard");
    const SourcePtr& shard = shards_[entry.shard];
    if (!entry.data.FitsIn(shard->size()))
      throw FormatError(shard->name(), shard->size(), "the file ends inside the data of " + Quoted(name), kFetchAgain);
    ends_[entry.shard] = std::max(ends_[entry.shard], entry.data.end());
    return Slice(shard, entry.data);
  }

  SourcePtr DataOf(const std::string& name, const Entry& entry, const DType& dtype) {
    if (dtype.BytesFor(entry.shape) != entry.data.size)
      in_.FailAt(entry.message.offset, "tensor " + Quoted(name) + " has a size that does not match its shape");
    const SourcePtr data =
        CheckCrc32c(StoredBytes(name, entry), UnmaskCrc(entry.masked_crc), "tensor " + Quoted(name), input_.runtime);
    return is_big_endian_ ? FromBigEndian(data, dtype) : data;
  }

  void AddTensor(const std::string& name, const Entry& entry) {
    auto type = TypeOf(entry.type, name);
    if (Skipped* skipped = std::get_if<Skipped>(&type)) {
      // Even for an unsupported tensor, check that the data lies within the file. If this tensor comes last, nothing
      // else may reveal that the file is truncated.
      StoredBytes(name, entry);
      if (name != "_CHECKPOINTABLE_OBJECT_GRAPH") return model_.skipped.push_back(*skipped);
      return AddObjectGraph(name, entry);
    }
    const DType& dtype = *std::get<const DType*>(type);
    if (entry.has_slices) return AddSliced(name, entry, dtype);
    model_.tensors.push_back({name, &dtype, entry.shape, DataOf(name, entry, dtype)});
  }

  // Adds the checkpoint's object graph, which gives the variables' real names, as metadata. It is stored as a string
  // tensor: a varint length, a CRC of the length, and the bytes. The CRC in the index covers all three, but is computed
  // with the length as a uint32 rather than a varint.
  void AddObjectGraph(const std::string& name, const Entry& entry) {
    Cursor in(StoredBytes(name, entry));
    const uint64_t size = protobuf::ReadVarint(in);
    RequireAtMost(size, 256 * kMiB, "bytes of object graph", input_.file->name());
    std::string checked;
    Append<uint32_t>(checked, size);
    checked += in.Take(4 + size, "the object graph");
    if (input_.runtime.verify && Crc32c(AsBytes(checked)) != UnmaskCrc(entry.masked_crc))
      return model_.skipped.push_back({name, "it fails its CRC-32C check", Skipped::Kind::kLost});
    model_.metadata.push_back({name, checked.substr(8), true});
  }

  void AddSliced(const std::string& name, const Entry& whole, const DType& dtype) {
    BoxedTensor boxed{name, &dtype, whole.shape};
    std::vector<SourcePtr> slices;
    ForEachMessage(in_, whole.message, kSlice, [&](Extent slice) {
      std::string key = StartOfSliceKeys(name, whole.shape.size());
      Shape start;
      Shape size;
      ForEachMessage(in_, slice, 1, [&](Extent range) {
        if (start.size() == whole.shape.size()) in_.Fail("a slice of " + Quoted(name) + " has too many axes");
        const std::optional<uint64_t> length = protobuf::Numbers(range, 2, protobuf::Wire::kVarint).Next(in_);
        size.push_back(length.value_or(whole.shape[start.size()]));
        start.push_back(protobuf::Numbers(range, 1, protobuf::Wire::kVarint).Next(in_).value_or(0));
        key += Ordered(start.back()) + Ordered(length);
      });
      const auto found = table_.values.find(key);
      // Ignore a missing slice here. The call to boxed.AddTo() below finds the resulting gap, and reports it.
      if (found == table_.values.end()) return;
      const Entry part = ReadEntry(found->second);
      if (part.shape != size || size.size() != whole.shape.size() || part.type != whole.type)
        in_.Fail("a slice of " + Quoted(name) + " does not fit it");
      ++slice_count_;
      RequireAtMost(slice_count_, table_.values.size(), "slices", input_.file->name());
      boxed.boxes.Add(start, size);
      slices.push_back(DataOf(name, part, dtype));
    });
    boxed.AddTo(model_, ContentsOf(std::move(slices)));
  }

  const Input& input_;
  const Table table_;
  Cursor in_;
  uint64_t shard_count_ = 0;
  bool is_big_endian_ = false;
  std::vector<SourcePtr> shards_;
  std::map<uint64_t, uint64_t> ends_;  // For each shard, the end of the last data that is used.
  uint64_t slice_count_ = 0;
  Model model_{.format = "tensorflow"};
};

// A checkpoint's index is a LevelDB table whose first key is empty. LevelDB starts each entry with the lengths of the
// key's shared prefix and of the rest of the key. So the first block starts with two zero bytes.
bool RecogniseBundle(const Probe& probe) {
  const std::string_view start = StartOfFirstBlock(probe.head);
  return start.size() > 3 && start.starts_with(std::string_view("\0\0", 2)) &&
         (EndsLikeTable(*probe.stored) ||
          (WithoutWrapperSuffix(probe.stored->name()).ends_with(".index") && start[3] == '\x08'));
}

Model ReadBundle(const Input& input) { return Bundle(input).Read(); }

std::vector<std::string> BundleMembers(const Input& input) { return Bundle(input).ShardNames(); }

}  // namespace
}  // namespace tensorflow

constexpr UsualName kTensorBundleNames[] = {{"*.index", Rank::kModel, false}};
const Format kTensorBundle = {.recognise = tensorflow::RecogniseBundle,
                              .read = tensorflow::ReadBundle,
                              .members = tensorflow::BundleMembers,
                              .is_index = true,
                              .names = kTensorBundleNames};

}  // namespace tensormount
