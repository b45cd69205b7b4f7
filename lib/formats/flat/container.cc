#include "formats/flat/container.h"

#include <fmt/core.h>

#include "container_generated.h"
#include "formats/flat/array.h"
#include "formats/flat/graph.h"
#include "source/checked.h"
#include "source/compose.h"
#include "source/decompress.h"
#include "source/stream.h"

namespace tensormount::flat {
namespace {

using fb::ModelContainer;
using fb::SectionType;

struct Header {
  int format_version;
  int section_count;
  uint32_t checksum;
};

void AddMetadata(Tables& tables, const fb::MetadataSection& section, Model& model) {
  const auto entries = Elements(section.entries());
  tables.RequireWithinLimit(entries.size());
  for (const fb::MetadataEntry* entry : entries) {
    model.metadata.push_back({tables.Text(entry->key()), tables.Text(entry->value())});
  }
}

void AddArrays(Tables& tables, const fb::ArraysSection& section, Runtime& runtime, Model& model) {
  const auto entries = Elements(section.arrays());
  tables.RequireWithinLimit(entries.size());
  for (const fb::ArrayEntry* entry : entries) {
    if (entry->array() == nullptr) {
      model.skipped.push_back({tables.Text(entry->name()), "it has no array"});
    } else {
      AddArray(tables, *entry->array(), tables.Text(entry->name()), fb::ElementType::Inherit, runtime, model);
    }
  }
}

Container::Shard ShardOf(Tables& tables, const fb::ShardInfo& info) {
  if (info.shard_index() < 0 || info.shard_index() >= std::max(info.shard_count(), 1)) {
    tables.Fail(fmt::format("calls itself shard {} of {}", info.shard_index(), info.shard_count()));
  }
  return {info.shard_index(), info.shard_count(), tables.Text(info.base_filename())};
}

// Whether this type of section is stored inline, as a field of the FlatBuffer's root table.
bool IsInRoot(const Table& root, SectionType type) {
  constexpr std::array kSlots = {ModelContainer::VT_HEADER, ModelContainer::VT_METADATA, ModelContainer::VT_GRAPH,
                                 ModelContainer::VT_ARRAYS, ModelContainer::VT_SHARD_INFO};
  return static_cast<size_t>(type) < kSlots.size() && root.CheckField(kSlots[static_cast<size_t>(type)]);
}

// Tells zlib data from raw deflate. The test is reliable in practice. Read as raw deflate, a zlib header would start an
// uncompressed block with non-zero padding bits, and encoders write zeros there.
bool HasZlibHeader(const Source& stored) {
  const Bytes head = stored.Head(2);
  return head.size() == 2 && (head.data()[0] & 0x8F) == 8 && Load<uint16_t>(head.data(), std::endian::big) % 31 == 0;
}

Check HeaderCheck(const SourcePtr& sections, uint32_t expected) {
  return {sections->name(), sections->size(), [sections, expected](const ReadOptions& options) {
            if (Crc32Of(*sections, options) != expected) {
              throw Error(kCorrupt, sections->name(), "the sections fail the header's CRC-32 check", kFetchAgain);
            }
          }};
}

// Whether the root table holds no graph or arrays inline, and only lists where the sections are. Such a table can be
// parsed from the first bytes of the file, however large the file is.
bool IsBareRoot(Tables& tables) {
  try {
    const auto& root = tables.Root<ModelContainer>();
    return root.graph() == nullptr && root.arrays() == nullptr && !IsGraph(tables, tables.Root<Table>());
  } catch (const Error& failure) {
    failure.RethrowUnless(kBadContent);
    return false;
  }
}

}  // namespace

std::optional<Container> Container::Open(const Input& input) {
  const std::string what = "the FlatBuffer (a ModelContainer or SameDiff graph)";
  std::optional<Tables> tables(std::in_place, Slice(input.file, {0, std::min(input.file->size(), 64 * kKiB)}), what,
                               input.runtime);
  if (!IsBareRoot(*tables)) tables.emplace(input.file, what, input.runtime);
  const auto& root = tables->Root<Table>();
  if (IsGraph(*tables, root)) return std::nullopt;
  Container container(input);
  container.ReadRoot(*tables, root);
  // Reject an empty container, because a damaged SameDiff graph can be mistaken for an empty container.
  const Content& content = container.root_content_;
  if (container.sections_.empty() && !container.shard_ && content.rest.metadata.empty() &&
      content.rest.tensors.empty() && content.rest.skipped.empty() && content.graph.tensors.empty()) {
    tables->Fail("is empty, cut short, damaged or from before 2018");
  }
  tables->Remember();
  return container;
}

void Container::ReadRoot(Tables& tables, const Table& root) {
  ReadSectionHeaders(tables, root);
  if (const auto* metadata = tables.Field<fb::MetadataSection>(root, ModelContainer::VT_METADATA)) {
    AddMetadata(tables, *metadata, root_content_.rest);
  }
  if (const auto* graph = tables.Field<Table>(root, ModelContainer::VT_GRAPH)) {
    root_content_.graph = ReadGraph(tables, *graph, input_.runtime);
  }
  if (const auto* arrays = tables.Field<fb::ArraysSection>(root, ModelContainer::VT_ARRAYS)) {
    AddArrays(tables, *arrays, input_.runtime, root_content_.rest);
  }
  if (const auto* info = tables.Field<fb::ShardInfo>(root, ModelContainer::VT_SHARD_INFO)) {
    shard_ = ShardOf(tables, *info);
  }
}

void Container::ReadSectionHeaders(Tables& tables, const Table& root) {
  const auto headers = Elements(tables.Field<List<fb::SectionHeader>>(root, ModelContainer::VT_SECTIONS));
  std::optional<Header> header;
  const auto take_header = [&](const fb::ContainerHeader& table) {
    header = {table.format_version(), table.section_count(), static_cast<uint32_t>(table.checksum())};
  };
  if (const auto* table = tables.Field<fb::ContainerHeader>(root, ModelContainer::VT_HEADER)) take_header(*table);

  std::vector<SourcePtr> stored;
  uint64_t stored_bytes = 0;
  for (size_t index = 0; index < headers.size(); ++index) {
    const fb::SectionHeader& at = *headers[index];
    const Section section{fmt::format("section {}", index),
                          static_cast<int8_t>(at.type()),
                          static_cast<int8_t>(at.compression()),
                          {static_cast<uint64_t>(at.offset()), static_cast<uint64_t>(at.size())},
                          static_cast<uint32_t>(at.checksum())};
    if (IsInRoot(root, at.type())) continue;
    if (!section.extent.FitsIn(input_.file->size())) {
      if (!header) tables.Fail();
      throw FormatError(input_.file->name(), input_.file->size(), "the file ends inside " + section.what, kFetchAgain);
    }
    if (section.extent.size == 0) continue;
    stored_bytes += section.extent.size;
    if (stored_bytes / 2 > input_.file->size()) tables.Fail("has sections that overlap");
    stored.push_back(Slice(input_.file, section.extent));
    tables.Exclude(section.extent);
    if (at.type() == SectionType::Header) {
      // Leave the header section out of the checksummed data, because that section stores the checksum.
      stored.pop_back();
      take_header(Unpack(section).Root<fb::ContainerHeader>());
    } else if (at.type() == SectionType::ShardInfo) {
      Tables info = Unpack(section);
      shard_ = ShardOf(info, info.Root<fb::ShardInfo>());
    } else {
      sections_.push_back(section);
    }
  }
  if (!header) return;
  if (header->section_count > std::ssize(headers) && !stored.empty()) {
    tables.Fail(fmt::format("lists {} of its {} sections", headers.size(), header->section_count));
  }
  root_content_.rest.metadata.push_back({"container_format_version", std::to_string(header->format_version), true});
  if (header->checksum != 0 && !stored.empty()) {
    root_content_.rest.checks.push_back(HeaderCheck(Concat(stored), header->checksum));
  }
}

Tables Container::Unpack(const Section& section) const {
  SourcePtr data = Slice(input_.file, section.extent);
  if (section.checksum != 0) data = CheckCrc32(data, section.checksum, section.what, input_.runtime);
  const ReadDeclaredSize read_declared_size = [&](const SourcePtr& padded_start) {
    Tables tables(padded_start, section.what, input_.runtime);
    Model arrays;
    AddArrays(tables, tables.Root<fb::ArraysSection>(), input_.runtime, arrays);
    return arrays.end_offset();
  };
  switch (static_cast<fb::CompressionType>(section.compression)) {
    case fb::CompressionType::None:
      return {data, section.what, input_.runtime};
    case fb::CompressionType::Deflate:
      return {Decompress({data, HasZlibHeader(*data) ? Codec::kZlib : Codec::kDeflate, section.what}, input_.runtime,
                         read_declared_size),
              section.what, input_.runtime};
    case fb::CompressionType::Zstd:
      return {Decompress({data, Codec::kZstd, section.what}, input_.runtime, read_declared_size), section.what,
              input_.runtime};
  }
  throw Error(kUnsupported, data->name(),
              fmt::format("{} has unknown compression {}", section.what, section.compression), kExportAgain);
}

Container::Content Container::ReadSection(size_t index) const {
  const Section& section = sections_[index];
  const auto type = static_cast<SectionType>(section.type);
  const auto skipped = [&](std::string reason, Skipped::Kind kind) {
    return Content{.rest = {.skipped = {{input_.name + ": " + section.what, std::move(reason), kind}}}};
  };
  if (type != SectionType::Metadata && type != SectionType::Graph && type != SectionType::Arrays) {
    return skipped(fmt::format("its type {} is unknown", section.type), Skipped::Kind::kWeight);
  }
  try {
    Content content;
    Tables tables = Unpack(section);
    if (type == SectionType::Metadata) AddMetadata(tables, tables.Root<fb::MetadataSection>(), content.rest);
    if (type == SectionType::Graph) content.graph = ReadGraph(tables, tables.Root<Table>(), input_.runtime);
    if (type == SectionType::Arrays) AddArrays(tables, tables.Root<fb::ArraysSection>(), input_.runtime, content.rest);
    tables.Remember();
    return content;
  } catch (const Error& damage) {
    damage.RethrowUnless(kBadContent);
    return skipped(input_.runtime.Explain(damage), Skipped::Kind::kLost);
  }
}

}  // namespace tensormount::flat
