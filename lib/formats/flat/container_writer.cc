#include <fmt/core.h>
#include <zlib.h>

#include "container_generated.h"
#include "formats/flat/array.h"
#include "formats/writer.h"
#include "model/layout.h"
#include "source/compose.h"
#include "source/compress.h"

namespace tensormount {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

constexpr int kFormatVersion = 1;
constexpr uint64_t kSectionSize = 64 * kMiB;
constexpr uint64_t kLargestTensor = 2 * kGiB - kMiB;  // A FlatBuffer cannot exceed 2 GiB.
constexpr uint64_t kSectionAlignment = 16;

struct Section {
  fb::SectionType type;
  SourcePtr content;
  Extent stored;
  uint32_t checksum = 0;
};

struct Shard {
  int index;
  int count;
};

std::string WhyUnsupportedInContainer(const Tensor& tensor) {
  if (!CodeOfType(flat::kTypes, tensor.dtype)) return NoSuchType(tensor);
  return tensor.data->size() > kLargestTensor ? "its tensors must be smaller than 2 GiB" : "";
}

bool ContainerHolds(const MetadataEntry& entry) { return !entry.describes_file; }

std::string Finished(FlatBufferBuilder& builder, auto root) {
  builder.Finish(root);
  return std::string(AsText({builder.GetBufferPointer(), builder.GetSize()}));
}

// Returns the bits that encode `dtype` in an array's shape flags. ND4J reads the type from these bits as well as from
// the array's type field.
int64_t TypeFlags(const DType& dtype) {
  constexpr int64_t kUnsigned = 1 << 23;
  const int64_t width_bit = int64_t{1} << (15 + std::countr_zero(dtype.block_bytes));
  if (dtype.kind == DType::Kind::kSigned) return width_bit;
  if (dtype.kind == DType::Kind::kUnsigned) return width_bit | kUnsigned;
  constexpr TypeCode<int64_t> kOthers[] = {{1 << 11, &dtypes::kBF16},
                                           {1 << 12, &dtypes::kF16},
                                           {1 << 13, &dtypes::kF32},
                                           {1 << 14, &dtypes::kF64},
                                           {1 << 19, &dtypes::kBoolean}};
  return CodeOfType(kOthers, &dtype).value_or(0);
}

std::vector<int64_t> ShapeRecord(const Tensor& tensor) {
  const Strides strides = RowMajorStrides(tensor.shape);
  std::vector<int64_t> record = {std::ssize(tensor.shape)};
  record.insert(record.end(), tensor.shape.begin(), tensor.shape.end());
  record.insert(record.end(), strides.begin(), strides.end());
  record.insert(record.end(), {TypeFlags(*tensor.dtype) | (tensor.data->size() == 0 ? flat::kEmptyFlag : 0), 1, 'c'});
  return record;
}

// Builds the section that holds the tensors, without loading their data into memory as FlatBufferBuilder would. First
// builds the tables with empty data buffers. Then patches each buffer's offset to point past the tables, where the
// tensor data is streamed.
SourcePtr ArraysSection(std::span<const Tensor> tensors) {
  FlatBufferBuilder builder;
  std::vector<Offset<fb::ArrayEntry>> entries;
  for (const Tensor& tensor : tensors) {
    const auto shape = builder.CreateVector(ShapeRecord(tensor));
    const auto buffer = builder.CreateVector(std::vector<uint8_t>());
    const auto array = fb::CreateFlatArray(builder, shape, buffer, CodeOfType(flat::kTypes, tensor.dtype).value());
    entries.push_back(fb::CreateArrayEntry(builder, builder.CreateString(tensor.name), array));
  }
  std::string tables = Finished(builder, fb::CreateArraysSectionDirect(builder, &entries));
  const auto arrays = flat::Elements(flatbuffers::GetRoot<fb::ArraysSection>(tables.data())->arrays());

  std::vector<SourcePtr> parts(1);
  uint64_t end = tables.size();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const uint64_t length_at = RoundUp(end + sizeof(uint32_t), kSectionAlignment) - sizeof(uint32_t);
    const uint8_t* field =
        reinterpret_cast<const flat::Table*>(arrays[i]->array())->GetAddressOf(fb::FlatArray::VT_BUFFER);
    const uint64_t field_at = field - AsBytes(tables).data();
    StoreAt<uint32_t>(&tables[field_at], length_at - field_at);
    std::string lead(length_at - end, '\0');
    Append<uint32_t>(lead, tensors[i].data->size());
    end += lead.size() + tensors[i].data->size();
    parts.insert(parts.end(), {Literal(lead), tensors[i].data});
  }
  parts.front() = Literal(std::move(tables));
  return Concat(std::move(parts));
}

SourcePtr MetadataSection(std::span<const MetadataEntry> metadata) {
  FlatBufferBuilder builder;
  std::vector<Offset<fb::MetadataEntry>> entries;
  for (const MetadataEntry& entry : metadata) {
    const auto key = builder.CreateString(entry.key);
    entries.push_back(fb::CreateMetadataEntry(builder, key, builder.CreateString(entry.value)));
  }
  return Literal(Finished(builder, fb::CreateMetadataSectionDirect(builder, &entries)));
}

// Builds the root table. The table's size does not depend on the sections' offsets, so the caller can measure the table
// before placing the sections.
std::string Root(std::span<const Section> sections, Compression compression, std::optional<Shard> shard) {
  FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  const auto method = compression == Compression::kZstd      ? fb::CompressionType::Zstd
                      : compression == Compression::kDeflate ? fb::CompressionType::Deflate
                                                             : fb::CompressionType::None;
  std::vector<Offset<fb::SectionHeader>> headers;
  uint32_t checksum = 0;
  for (const Section& section : sections) {
    const auto size = static_cast<int64_t>(section.stored.size);
    headers.push_back(fb::CreateSectionHeader(builder, section.type, size, method,
                                              static_cast<int64_t>(section.stored.offset), section.checksum));
    checksum = crc32_combine(checksum, section.checksum, size);
  }
  const auto header = fb::CreateContainerHeader(builder, kFormatVersion, static_cast<int>(sections.size()), checksum);
  const auto info = shard ? fb::CreateShardInfoDirect(builder, shard->index, shard->count, "weights", "model") : 0;
  return Finished(builder, fb::CreateModelContainerDirect(builder, header, &headers, 0, 0, 0, info));
}

void WriteFile(const File& file, std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata,
               std::optional<Shard> shard, const Output& output) {
  std::vector<Section> sections;
  if (!metadata.empty()) sections.push_back({fb::SectionType::Metadata, MetadataSection(metadata)});
  for (const auto group : GroupBySize(tensors, kSectionSize)) {
    sections.push_back({fb::SectionType::Arrays, ArraysSection(group)});
  }

  uint64_t end = Root(sections, output.compression, shard).size();
  for (Section& section : sections) {
    section.stored.offset = RoundUp(end, kSectionAlignment);
    const Sink write = [&](ByteSpan bytes) {
      file.WriteAt(section.stored.end(), bytes);
      section.stored.size += bytes.size();
      section.checksum = Crc32(bytes, section.checksum);
    };
    if (output.compression == Compression::kNone) {
      output.job.Stream(*section.content, write);
    } else {
      Compress(*section.content, output.compression == Compression::kZstd ? Codec::kZstd : Codec::kZlib, output.job,
               write);
    }
    end = section.stored.end();
  }
  file.WriteAt(0, AsBytes(Root(sections, output.compression, shard)));
}

void WriteContainer(const Model& model, const Output& output) {
  if (!output.shard_size) {
    WriteFile(output.staged.Create(output.staged.name()), model.tensors, model.metadata, std::nullopt, output);
    return;
  }
  const auto shards = GroupBySize(model.tensors, *output.shard_size);
  const int count = static_cast<int>(shards.size());
  for (int index = 0; index < count; ++index) {
    WriteFile(output.CreateInSet(fmt::format("model.shard{}-of-{}.fb", index, count)), shards[index],
              std::span(model.metadata).first(index == 0 ? model.metadata.size() : 0), Shard{index, count}, output);
  }
}

}  // namespace

const Writer kContainerWriter = {"modelcontainer",
                                 "",
                                 Writer::Sets::kOnRequest,
                                 true,
                                 WhyUnsupportedInContainer,
                                 ContainerHolds,
                                 WriteContainer,
                                 {"model.shard[0-9]*-of-[0-9]*.fb"}};

}  // namespace tensormount
