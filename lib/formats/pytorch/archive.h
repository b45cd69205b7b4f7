#pragma once

// Reads the zip files that torch.save writes.

#include <memory_resource>
#include <unordered_map>

#include "formats/pytorch/tensors.h"
#include "source/zip.h"

namespace tensormount::pytorch {

// Returns the folder within the zip that contains data.pkl, or nullopt if there is no data.pkl. The folder may have any
// name. If the file was unzipped and zipped again, the folder may be nested, or be the zip's root.
std::optional<std::string> TopFolder(std::span<const ZipMember> members);

// A zip that torch.save wrote. It has a pickle named data.pkl, whose storages (raw tensor data) are under data/.
// TorchScript adds constants.pkl and constants/. The `part` arguments choose between "data" and "constants". If several
// zip members have the same name, the last one wins.
class Archive {
 public:
  // Throws if the zip was not written by torch.save.
  Archive(SourcePtr file, std::vector<ZipMember> members, Runtime& runtime);
  Archive(const SourcePtr& file, Runtime& runtime) : Archive(file, ListZip(file), runtime) {}

  bool Has(const std::string& part) const { return by_name_.contains(top_ + part + ".pkl"); }
  std::unique_ptr<pickle::Document> Parse(const std::string& part = "data") const;
  Storages storages(const std::string& part = "data");
  // Throws unless `value` is a tensor that can be read.
  Tensor Rebuild(const pickle::Value& value, const std::string& name);
  // Returns a key for comparing tensors, even across files, without reading their data. Two keys are equal if the
  // tensors have the same offset and strides, and their storages have the same size and CRC.
  std::optional<Key> FingerprintOf(const pickle::Value& tensor) const;

  bool IsInStorageFolder(const ZipMember& member) const {
    return member.name.starts_with(top_ + "data/") || member.name.starts_with(top_ + "constants/");
  }
  // AllButStorages returns the zip members that have not been opened as tensor storages so far. CheckOfOtherMembers
  // returns a Check that verifies the CRCs of those members.
  std::vector<ZipMember> AllButStorages() const;
  Check CheckOfOtherMembers() const;

 private:
  struct Slot {
    const ZipMember* member = nullptr;
    bool is_storage = false;
    SourcePtr opened;  // Cached, so that tensors which share a storage also share its CRC check.
  };

  void InterpretZeroCrcs();
  // Both functions return null if the zip has no member named `name`.
  SourcePtr OpenToParse(const std::string& name) const;
  SourcePtr OpenStorage(const std::string& name);

  const SourcePtr file_;
  std::vector<ZipMember> members_;
  Runtime& runtime_;
  std::string top_;
  std::endian order_ = std::endian::little;
  // Holds the nodes of `by_name_` in a few large blocks. A zip may have a million members, and a separate heap block
  // for each would slow down the later heap allocations of the whole process.
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, Slot> by_name_{&arena_};
  std::vector<Slot*> slots_;  // The slot of each member, in the order of `members_`.
};

}  // namespace tensormount::pytorch
