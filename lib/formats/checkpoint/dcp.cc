// Reads PyTorch's distributed checkpoints (DCP). Each tensor is saved as rectangular parts (boxes), which a pickle
// named .metadata lists. The data of each box is a byte range (a record) in a .distcp file.
#include <fmt/core.h>

#include <map>

#include "base/once.h"
#include "base/text.h"
#include "formats/checkpoint/boxed_tensor.h"
#include "formats/checkpoint/dcp_metadata.h"
#include "formats/checkpoint/dcp_records.h"
#include "formats/checkpoint/dcp_times.h"
#include "formats/formats.h"
#include "formats/pytorch/tensors.h"
#include "model/joiner.h"
#include "source/bomb_guard.h"
#include "source/compose.h"
#include "source/decompress.h"

namespace tensormount {
namespace {

constexpr const char* kDcpMetadata = ".metadata";

std::optional<uint64_t> RankOfMetadata(const std::string& name) { return NumberIn(name, "__", kDcpMetadata); }

std::vector<std::string> FindDcp(std::span<const std::string> names) {
  std::vector<std::string> own;
  std::ranges::copy_if(names, std::back_inserter(own), [](const std::string& name) {
    return name == kDcpMetadata || name.ends_with(".distcp") || RankOfMetadata(name);
  });
  // Other programs also write files named .metadata. So ignore a .metadata file that has only unrelated files beside
  // it.
  if (own.size() == 1 && own.front() == kDcpMetadata && names.size() > 1) own.clear();
  return own;
}

std::vector<std::string> MetadataFilesOf(const Checkpoint& checkpoint) {
  const auto fail = [&](const std::string& name, std::string_view state) {
    throw Error(kAbsent, checkpoint.folder->Describe(name),
                fmt::format("this is {}, so the save did not finish", state),
                "use an earlier step, or copy the folder again with its hidden files");
  };
  if (checkpoint.folder->Find(".metadata.tmp")) fail(".metadata.tmp", "still there");
  for (const std::string& name : checkpoint.names) {
    if (RankOfMetadata(name) && checkpoint.folder->Find(name + ".tmp")) fail(name + ".tmp", "still there");
  }
  const bool is_by_rank =
      std::ranges::any_of(checkpoint.names, [](const std::string& name) { return RankOfMetadata(name).has_value(); });
  if (is_by_rank && checkpoint.Has(kDcpMetadata)) {
    throw Error(kMalformed, checkpoint.folder->Describe(kDcpMetadata),
                "each rank has its own metadata too, so one save has overwritten another", "delete the older kind");
  }
  if (checkpoint.Has(kDcpMetadata)) return {kDcpMetadata};
  if (!is_by_rank) fail(kDcpMetadata, "missing");
  uint64_t last = 0;
  for (const std::string& name : checkpoint.names) {
    const std::optional<uint64_t> rank = NumberIn(name.substr(0, name.find_first_of("_.", 2)), "__", "");
    last = std::max(last, std::min(rank.value_or(0), kMaxShards));
  }
  std::vector<std::string> names;
  for (uint64_t rank = 0; rank <= last; ++rank) {
    names.push_back(fmt::format("__{}{}", rank, kDcpMetadata));
    if (!checkpoint.folder->Find(names.back())) fail(names.back(), "missing");
  }
  return names;
}

// The checkpoint's .distcp files. Each holds many records, which are the byte ranges of saved tensor parts or values.
class RecordFiles {
 public:
  RecordFiles(std::vector<ModelFile> files, Runtime& runtime)
      : files_(std::move(files)), safetensors_(files_.size()), runtime_(runtime.shared_from_this()) {}

  Runtime& runtime() const { return *runtime_; }
  const ModelFile& FileOf(const dcp::Record& record) const { return files_[record.file]; }
  SourcePtr Stored(const dcp::Record& record) const { return Slice(FileOf(record).stored, record.extent); }

  Model Read(const dcp::Record& record, const std::string& name) const {
    const SourcePtr stored = Stored(record);
    return dcp::ReadRecord(
        record.is_zstd ? Decompress({stored, Codec::kZstd, "a record of " + Quoted(name)}, *runtime_) : stored, name,
        *runtime_);
  }

  // Looks up the tensor `name` in a .distcp file that uses safetensors. A .distcp file is normally a series of
  // torch.save zips, but it may instead end with one safetensors blob that holds all its tensors. In that layout,
  // `record` gives the offset of the blob, not of the tensor.
  const dcp::SavedBox* FindInSafetensors(const dcp::Record& record, const std::string& name) const {
    const auto& boxes = safetensors_[record.file].Get([&] {
      const ModelFile& file = FileOf(record);
      std::vector<Skipped> unknown;
      std::map<std::string, dcp::SavedBox> by_name;
      for (const dcp::SavedBox& box :
           dcp::ReadSavedBoxes(Slice(file.stored, {record.extent.offset, file.size - record.extent.offset}), unknown)) {
        by_name.emplace(box.tensor.name, box);
      }
      return by_name;
    });
    const auto found = boxes.find(name);
    return found == boxes.end() ? nullptr : &found->second;
  }

 private:
  std::vector<ModelFile> files_;
  std::vector<Once<std::map<std::string, dcp::SavedBox>>> safetensors_;
  RuntimePtr runtime_;
};

class Records final : public BoxContents {
 public:
  Records(dcp::Item item, std::shared_ptr<const RecordFiles> files)
      : item_(std::move(item)), files_(std::move(files)) {}

  const BoxedTensor& boxed() const { return item_.boxed; }
  std::string recipe() const override { return fmt::format("dcp {} {}", files_->runtime().verify, boxed().name); }
  SourcePtr Stored(size_t box) const override { return files_->Stored(item_.records[box]); }

  Integrity integrity() const override {
    Integrity least = Integrity::kSha256;
    for (size_t box = 0; box < item_.records.size(); ++box) {
      const bool has_crc = files_->runtime().verify && !HasOnlyElements(box);
      least = std::min(least, std::max(has_crc ? Integrity::kCrc32 : Integrity::kNone,
                                       files_->FileOf(item_.records[box]).stored->integrity()));
    }
    return least;
  }

  SourcePtr Open(size_t box) const override {
    const dcp::Record& record = item_.records[box];
    std::vector<Tensor> found;
    if (!HasOnlyElements(box) || files_->FileOf(record).stored->Read({record.extent.offset, 4}).text() == "PK\3\4") {
      found = files_->Read(record, boxed().name).tensors;
    } else if (const dcp::SavedBox* saved = files_->FindInSafetensors(record, boxed().name)) {
      if (std::ranges::equal(saved->start, boxed().boxes.start(box))) found = {saved->tensor};
    }
    const std::span<const uint64_t> size = boxed().boxes.size(box);
    const Shape expected = pytorch::InElements({size.begin(), size.end()}, *boxed().dtype);
    // Ignore dimensions of size 1 when comparing, because Megatron saves its data without leading dimensions of size 1.
    if (found.size() == 1 && found[0].dtype == boxed().dtype && Squeezed(found[0].shape) == Squeezed(expected))
      return found[0].data;
    throw Error(kCorrupt, files_->FileOf(record).name,
                fmt::format("the record at byte {} is not the {} of {} that the metadata says", record.extent.offset,
                            ShapeText(expected), Quoted(boxed().name)),
                "use files from one and the same save");
  }

 private:
  // Whether the stored length of this part of the tensor equals the size of its raw elements. Equal sizes suggest
  // safetensors, because a torch.save zip would have that length only by chance.
  bool HasOnlyElements(size_t box) const {
    const dcp::Record& record = item_.records[box];
    return !record.is_zstd &&
           Multiply(Product(boxed().boxes.size(box)), boxed().dtype->block_bytes) == record.extent.size;
  }

  const dcp::Item item_;
  const std::shared_ptr<const RecordFiles> files_;
};

Model ReadValue(const dcp::Item& item, const RecordFiles& files) try {
  if (!item.records.empty()) return files.Read(item.records.front(), item.boxed.name);
  return {.skipped = {{item.boxed.name, "the metadata does not say where it is", Skipped::Kind::kLost}}};
} catch (const Error& failure) {
  failure.RethrowUnless(kBadContent);
  return {.skipped = {{item.boxed.name, files.runtime().Explain(failure),
                       failure.Is(kDamage) ? Skipped::Kind::kLost : Skipped::Kind::kWeight}}};
}

// Returns a Skipped entry if a part of the tensor has too few stored bytes for its shape in the metadata. Only the
// length can be checked here, because the bytes are not parsed until the tensor is read.
std::optional<Skipped> FindBoxLargerThanRecord(const dcp::Item& item) {
  for (size_t box = 0; box < item.records.size(); ++box) {
    const dcp::Record& record = item.records[box];
    const uint64_t bytes =
        Multiply(Product(item.boxed.boxes.size(box)), item.boxed.dtype->block_bytes).value_or(kMaxSize);
    if (!record.is_zstd && bytes > record.extent.size)
      return Skipped{item.boxed.name, "a part of it is larger than its record", Skipped::Kind::kLost};
    if (record.is_zstd && IsBombLike(bytes, record.extent.size))
      return Skipped{item.boxed.name, "a record of it would expand as a decompression bomb does"};
  }
  return std::nullopt;
}

Model ReadDcpItem(dcp::Item item, const std::shared_ptr<const RecordFiles>& files, Skipped::Kind if_gaps) {
  for (const dcp::Record& record : item.records) {
    const ModelFile& file = files->FileOf(record);
    if (!record.extent.FitsIn(file.size))
      return {.skipped = {{item.boxed.name, file.name + " ends before it", Skipped::Kind::kLost}}};
  }
  if (!item.is_tensor) return ReadValue(item, *files);
  if (item.boxed.dtype == nullptr)
    return {.skipped = {{item.boxed.name, "its type " + item.type_name + " is unknown"}}};
  if (std::optional<Skipped> misfit = FindBoxLargerThanRecord(item)) return {.skipped = {*std::move(misfit)}};
  Model model;
  const auto records = std::make_shared<const Records>(std::move(item), files);
  records->boxed().AddTo(model, records, files->runtime().verify, if_gaps);
  return model;
}

size_t CountTensors(const dcp::Metadata& metadata) {
  return std::ranges::count(metadata.items, true, &dcp::Item::is_tensor);
}

Model ReadDcp(const Checkpoint& checkpoint, Runtime& runtime) {
  Model start{.format = "dcp"};
  dcp::Metadata metadata;
  size_t tensors_of_first_rank = 0;
  for (const std::string& name : MetadataFilesOf(checkpoint)) {
    start.files.push_back(checkpoint.Open(name));
    metadata.Add(start.files.back().stored);
    if (start.files.size() == 1) tensors_of_first_rank = CountTensors(metadata);
  }
  // Check whether a missing last rank could go unnoticed. If all ranks hold parts of the same tensors, a missing rank
  // either leaves detectable gaps or held only duplicates. But if ranks hold different tensors, as in pipeline
  // parallelism, whole tensors could vanish without a trace.
  if (CountTensors(metadata) > tensors_of_first_rank) {
    RequireAllRanksAssumed(
        checkpoint.folder->Describe(""),
        fmt::format("its {} hold different tensors, and it does not record how many ranks there were",
                    Counted(start.files.size(), "rank")),
        runtime);
  }
  std::vector<ModelFile> opened(metadata.files.size());
  ParallelFor(opened.size(), runtime.threads,
              [&](size_t index) { opened[index] = checkpoint.Open(metadata.files[index]); });
  start.files.insert(start.files.end(), opened.begin(), opened.end());
  const auto files = std::make_shared<const RecordFiles>(std::move(opened), runtime);
  // A metadata.json file marks a Megatron checkpoint. Megatron saves optimiser buffers without their padding, so a
  // tensor with gaps is then not a sign of damage.
  const auto if_gaps = checkpoint.folder->Find("metadata.json") ? Skipped::Kind::kWeight : Skipped::Kind::kLost;

  Joiner joiner(start.files.front().name);
  joiner.Add(std::move(start));
  ParallelInOrder(metadata.items.size(), runtime.threads, [&](size_t index) -> OrderedStep {
    return [&joiner, part = std::make_shared<Model>(ReadDcpItem(std::move(metadata.items[index]), files, if_gaps))] {
      joiner.Add(std::move(*part));
    };
  });
  return std::move(joiner.whole());
}

}  // namespace

const CheckpointFormat kDcp = {.find = FindDcp, .read = ReadDcp, .require_one_save = dcp::RequireOneSave};

}  // namespace tensormount
