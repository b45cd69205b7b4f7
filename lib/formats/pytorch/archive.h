#pragma once

// Reads the zip files that torch.save writes.

#include <memory_resource>
#include <unordered_map>

#include "formats/pytorch/tensors.h"
#include "source/zip.h"

namespace tensormount::pytorch {

// The folder that contains data.pkl, or nullopt if there is none. It may have any name, and re-zipping may have nested
// it more deeply or removed it.
std::optional<std::string> TopFolder(std::span<const ZipMember> members);

// The zip has PART.pkl, and that pickle's storages under PART/. If several members have the same name, the last one
// wins.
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
  // A key that is equal for tensors, in any files, that are the same view of storages with the same CRC. Reads no data.
  std::optional<Key> FingerprintOf(const pickle::Value& tensor) const;

  bool IsInStorageFolder(const ZipMember& member) const {
    return member.name.starts_with(top_ + "data/") || member.name.starts_with(top_ + "constants/");
  }
  // The members that have not been opened as storages so far, and a check of them.
  std::vector<ZipMember> AllButStorages() const;
  Check CheckOfOtherMembers() const;

 private:
  struct Slot {
    const ZipMember* member = nullptr;
    bool is_storage = false;
    SourcePtr opened;  // Cached, so that tensors which share a storage also share its CRC check.
  };

  void InterpretZeroCrcs();
  // These two return null if there is no such member.
  SourcePtr OpenToParse(const std::string& name) const;
  SourcePtr OpenStorage(const std::string& name);

  const SourcePtr file_;
  std::vector<ZipMember> members_;
  Runtime& runtime_;
  std::string top_;
  std::endian order_ = std::endian::little;
  // Without an arena, a million small allocations would slow down every later one.
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, Slot> by_name_{&arena_};
  std::vector<Slot*> slots_;  // The slot of each member, in the order of `members_`.
};

}  // namespace tensormount::pytorch
