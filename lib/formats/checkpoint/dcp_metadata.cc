#include "formats/checkpoint/dcp_metadata.h"

#include <numeric>

#include "base/text.h"
#include "formats/pytorch/tensors.h"
#include "model/limits.h"

namespace tensormount::dcp {

using pickle::Value;

// Parses one metadata pickle. The pickle has two tables: one lists each tensor's rectangular parts (boxes), and the
// other says where in the files each box is stored. This class joins them, by tensor name and box start.
class Metadata::Reader {
 public:
  Reader(Metadata& metadata, const SourcePtr& file) : metadata_(metadata), file_(file->name()), budget_(file->size()) {}

  void Read(const Value& root) {
    const Value items = root.Find("state_dict_metadata").entries();
    const Value records = root.Find("storage_data").entries();
    if (!root.callable().ends_with(".Metadata") || !items.Is(Value::Kind::kDict) || !records.Is(Value::Kind::kDict)) {
      throw Error(kUnsupported, file_, "this is not the metadata of a checkpoint that PyTorch wrote to files",
                  "check the path");
    }
    std::vector<std::pair<uint32_t, Value>> chunks;
    for (size_t index = 0; index < items.size(); index += 2) {
      chunks.emplace_back(Declare(items[index].text(), items[index + 1]), items[index + 1].Find("chunks"));
    }
    located_.resize(metadata_.items.size());
    for (size_t index = 0; index < records.size(); index += 2) Locate(records[index], records[index + 1]);
    for (const auto& [number, list] : chunks)
      AddBoxes(metadata_.items[number], list, std::exchange(located_[number], {}));
  }

 private:
  struct Located {
    // The coordinates at which each saved part starts in the tensor. A 2-D tensor has two numbers here for each element
    // of `records`.
    std::vector<uint64_t> starts;
    std::vector<Record> records;
  };

  [[noreturn]] void Fail(std::string_view name, const std::string& cause) const {
    throw Error(kMalformed, file_, "what it says of " + Quoted(name) + " " + cause, kFetchAgain);
  }

  // Counts `count` units of work, and throws if the total is too large for the file's size. Without this limit, a small
  // pickle could cause a huge amount of work by referring to one long list from many tensors.
  void Charge(uint64_t count) {
    spent_ += count;
    if (spent_ / 8 <= budget_) return;
    throw Error(kUnsupported, file_, "its pickle refers to the same values too many times", kExportAgain);
  }

  uint32_t Declare(std::string_view name, const Value& description) {
    Charge(name.size());
    Shape shape;
    const bool is_tensor = description.callable().ends_with(".TensorStorageMetadata");
    if (is_tensor ? !pytorch::AppendCounts(description.Find("size"), shape)
                  : !description.callable().ends_with(".BytesStorageMetadata")) {
      Fail(name, "makes no sense");
    }
    const Value properties = description.Find("properties");
    const Value type =
        properties[Value::kState].Is(Value::Kind::kList) ? properties[Value::kState][0] : properties.Find("dtype");
    const DType* dtype = pytorch::TypeOf(type);
    if (const auto known = metadata_.item_numbers_.find(name); known != metadata_.item_numbers_.end()) {
      const Item& item = metadata_.items[known->second];
      if (item.is_tensor != is_tensor || item.boxed.dtype != dtype || item.boxed.shape != shape) {
        Fail(name, "differs from what another rank says");
      }
      return known->second;
    }
    RequireAtMost(metadata_.items.size() + 1, kMaxTensors, "tensors", file_);
    metadata_.items.push_back(
        {{std::string(name), dtype, shape}, is_tensor, dtype == nullptr ? Quoted(type.text()) : ""});
    const auto number = static_cast<uint32_t>(metadata_.items.size() - 1);
    metadata_.item_numbers_[metadata_.items.back().boxed.name] = number;
    return number;
  }

  void Locate(const Value& index, const Value& storage) {
    const std::string_view name = index.Find("fqn").text();
    Charge(name.size() / 64 + 1);
    const auto number = metadata_.item_numbers_.find(name);
    if (number == metadata_.item_numbers_.end()) Fail(name, "is only where it is stored");
    Located& located = located_[number->second];
    const Item& item = metadata_.items[number->second];
    const Value offset = storage.Find("offset");
    const Value length = storage.Find("length");
    const auto is_count = [](const Value& value) { return value.Is(Value::Kind::kInt) && value.integer() >= 0; };
    if (!is_count(offset) || !is_count(length) ||
        (item.is_tensor && !pytorch::AppendCounts(index.Find("offset"), located.starts)) ||
        located.starts.size() != (located.records.size() + 1) * item.boxed.shape.size()) {
      Fail(name, "makes no sense");
    }
    Charge(item.boxed.shape.size());
    located.records.push_back({{static_cast<uint64_t>(offset.integer()), static_cast<uint64_t>(length.integer())},
                               FileNumber(storage.Find("relative_path").text()),
                               IsZstd(storage.Find("transform_descriptors"))});
  }

  uint32_t FileNumber(std::string_view path) {
    Charge(path.size() / 64);
    if (path.empty() || path != last_path_) {
      const auto [place, is_new] = metadata_.file_numbers_.try_emplace(std::string(path), metadata_.files.size());
      if (is_new) metadata_.files.emplace_back(path);
      RequireAtMost(metadata_.files.size(), kMaxShards, "files", file_);
      last_path_ = path;
      last_file_ = place->second;
    }
    return last_file_;
  }

  bool IsZstd(const Value& transforms) const {
    if (transforms.size() == 0) return false;
    const std::string_view last = transforms[transforms.size() - 1].text();
    const bool is_zstd = last == "stream.zstd/1" || last.starts_with("stream.zstd/1.");
    if (is_zstd && transforms.size() == 1) return true;
    throw Error(
        kUnsupported, file_,
        "its records went through " + Quoted(is_zstd ? transforms[0].text() : last) + ", which tensormount cannot undo",
        "save it without that extension");
  }

  // Adds to `item` the tensor parts that `chunks` lists. `located` says where in the files each part is stored. A part
  // that `located` lacks is ignored, since another rank's metadata may have it. If no rank has the part, a gap in the
  // tensor is reported later.
  void AddBoxes(Item& item, const Value& chunks, const Located& located) {
    if (!item.is_tensor) {
      item.records.insert(item.records.end(), located.records.begin(), located.records.end());
      return;
    }
    const size_t dimensions = item.boxed.shape.size();
    const auto start_of = [&](uint32_t record) {
      return std::span(located.starts).subspan(record * dimensions, dimensions);
    };
    std::vector<uint32_t> order(located.records.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::ranges::lexicographical_compare, start_of);

    Charge(chunks.size() * (1 + 2 * dimensions));
    Shape start;
    Shape size;
    for (size_t index = 0; index < chunks.size(); ++index) {
      start.clear();
      size.clear();
      if (!pytorch::AppendCounts(chunks[index].Find("offsets"), start) ||
          !pytorch::AppendCounts(chunks[index].Find("sizes"), size) || start.size() != dimensions ||
          size.size() != dimensions) {
        Fail(item.boxed.name, "has a part with an invalid offset or size");
      }
      const auto found = std::partition_point(order.begin(), order.end(), [&](uint32_t record) {
        return std::ranges::lexicographical_compare(start_of(record), start);
      });
      if (found == order.end() || !std::ranges::equal(start_of(*found), start) || Product(size) == 0) continue;
      item.boxed.boxes.Add(start, size);
      item.records.push_back(located.records[*found]);
    }
  }

  Metadata& metadata_;
  const std::string file_;
  const uint64_t budget_;
  uint64_t spent_ = 0;
  std::vector<Located> located_;  // The storage locations of each tensor or value, indexed like `metadata_.items`.
  std::string_view last_path_;
  uint32_t last_file_ = 0;
};

void Metadata::Add(const SourcePtr& file) {
  Cursor in(file);
  Reader(*this, file).Read(pickle::Document(in, pickle::Document::kMaxSteps).root());
}

}  // namespace tensormount::dcp
