#pragma once

#include <memory_resource>
#include <unordered_map>

#include "formats/pytorch/tensors.h"
#include "source/zip.h"

namespace tensormount::pytorch {

// Everything is in one folder of any name, and re-zipping may have added more above it or none. None for another zip.
std::optional<std::string> TopFolder(std::span<const ZipMember> members);

// torch.save's zip: PART.pkl, and its storages under PART/. Of several members with one name, the last counts.
class Archive {
 public:
  // Throws if it is something else.
  Archive(SourcePtr file, std::vector<ZipMember> members, Runtime& runtime);
  Archive(const SourcePtr& file, Runtime& runtime) : Archive(file, ListZip(file), runtime) {}

  bool Has(const std::string& part) const { return by_name_.contains(top_ + part + ".pkl"); }
  std::unique_ptr<pickle::Document> Parse(const std::string& part = "data") const;
  Storages storages(const std::string& part = "data");
  // Throws unless `value` is a tensor that can be read.
  Tensor Rebuild(const pickle::Value& value, const std::string& name);
  // Equal for tensors that are the same view of storages with the same CRC, in any files. It reads nothing.
  std::optional<Key> LikenessOf(const pickle::Value& tensor) const;

  bool IsInStorageFolder(const ZipMember& member) const {
    return member.name.starts_with(top_ + "data/") || member.name.starts_with(top_ + "constants/");
  }
  // The members that have not been opened as storages so far, and a check of them.
  std::vector<ZipMember> AllButStorages() const;
  Check CheckOfTheRest() const;

 private:
  struct Slot {
    const ZipMember* member = nullptr;
    bool is_storage = false;
    SourcePtr opened;  // Tensors that share a storage share its check.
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
  std::pmr::monotonic_buffer_resource arena_;  // A million small blocks would slow every later allocation.
  std::pmr::unordered_map<std::string_view, Slot> by_name_{&arena_};
  std::vector<Slot*> slots_;  // By position.
};

}  // namespace tensormount::pytorch
