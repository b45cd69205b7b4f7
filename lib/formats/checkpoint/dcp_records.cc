#include "formats/checkpoint/dcp_records.h"

#include "base/text.h"
#include "formats/formats.h"
#include "formats/json_input.h"
#include "formats/pytorch/archive.h"
#include "formats/pytorch/flatten.h"
#include "formats/safetensors/safetensors.h"
#include "model/joiner.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr uint64_t kZipEndSize = 22;

bool RecogniseRecords(const Probe& probe) { return probe.stored->name().ends_with(".distcp"); }

// Returns the safetensors blob at the end of a .distcp file. Small non-tensor values may precede it, each as a zip.
SourcePtr SafetensorsAtEnd(SourcePtr file) {
  while (file->Head(4).text() == "PK\3\4") {
    const uint64_t end = std::min<uint64_t>(file->Head(kMiB).text().find("PK\5\6"), kMiB) + kZipEndSize;
    file = Slice(file, Extent{end, kMaxSize}.Overlap({0, file->size()}));
  }
  return file;
}

// Reads a .distcp file without the checkpoint's metadata. The tensors' names are then unknown, but the `pack` command
// needs only the tensors' types to compress the file.
// The file is usually a series of zips. Read the zips from last to first, because only the end of a zip says where that
// zip starts.
Model ReadRecordsAlone(const Input& input) {
  const uint64_t size = input.file->size();
  if (size < kZipEndSize || input.file->Read({size - kZipEndSize, 4}).text() != "PK\5\6") {
    return ReadSafetensorsTensors(SafetensorsAtEnd(input.file));
  }
  Joiner joiner(input.file->name());
  for (uint64_t end = size, start = 0; end > 0; end = start) {
    start = StartOfLastZip(Slice(input.file, {0, end}));
    Model record = dcp::ReadRecord(Slice(input.file, {start, end - start}), std::to_string(start), input.runtime);
    record.metadata.clear();
    joiner.Add(std::move(record));
  }
  return std::move(joiner.whole());
}

}  // namespace

Model dcp::ReadRecord(const SourcePtr& record, const std::string& name, Runtime& runtime) {
  pytorch::Archive archive(record, runtime);
  Model model{.format = "dcp"};
  pytorch::Flatten(*archive.Parse(), name, name, archive.storages(), model);
  return model;
}

std::vector<dcp::SavedBox> dcp::ReadSavedBoxes(const SourcePtr& file, std::vector<Skipped>& skipped) {
  Model model = ReadSafetensorsTensors(file);
  const auto entry = std::ranges::find(model.metadata, "DCP_SHARDING_INFO", &MetadataEntry::key);
  if (entry == model.metadata.end()) {
    throw Error(kUnsupported, file->name(),
                "it is named like one rank's file, but does not say where its tensors belong",
                "rename it, to open it on its own");
  }
  const JsonInput info(*Literal(entry->value, file->name()), {0, entry->value.size()}, "its DCP_SHARDING_INFO");
  std::unordered_map<std::string_view, simdjson::dom::element> by_name;
  for (const auto [name, description] : info.root()) by_name[name] = description;

  std::ranges::move(model.skipped, std::back_inserter(skipped));
  std::vector<SavedBox> boxes;
  for (Tensor& tensor : model.tensors) {
    if (tensor.dtype->block_elements > 1) {
      skipped.push_back({tensor.name, "parts of a packed type cannot be placed"});
      continue;
    }
    Shape start;
    simdjson::dom::array offsets;
    bool is_placed =
        by_name.contains(tensor.name) && by_name[tensor.name]["saved_offsets"].get(offsets) == simdjson::SUCCESS;
    if (is_placed) {
      for (const simdjson::dom::element offset : offsets)
        is_placed &= offset.get(start.emplace_back()) == simdjson::SUCCESS;
    }
    if (!is_placed || start.size() != tensor.shape.size()) {
      throw Error(kMalformed, file->name(), "it does not say where " + Quoted(tensor.name) + " belongs", kExportAgain);
    }
    boxes.push_back({std::move(tensor), std::move(start)});
  }
  return boxes;
}

constexpr UsualName kDcpRecordsNames[] = {{"*.distcp", Rank::kModel, false}};
const Format kDcpRecords = {.recognise = RecogniseRecords, .read = ReadRecordsAlone, .names = kDcpRecordsNames};

}  // namespace tensormount
