#include "formats/orbax/store.h"

#include "model/limits.h"

namespace tensormount::orbax {

SourcePtr Files::Open(const std::string& name) {
  if (const Lock lock(mutex_); opened_.contains(name)) return opened_.at(name).stored;
  ModelFile file = checkpoint_.Open(name);
  const Lock lock(mutex_);
  RequireAtMost(opened_.size() + 1, kMaxShards, "files", checkpoint_.folder->Describe(""));
  return opened_.try_emplace(name, std::move(file)).first->second.stored;
}

SourcePtr Files::Find(const std::string& name) {
  const std::optional<FolderEntry> entry = checkpoint_.folder->Find(name);
  return entry && !entry->is_folder ? Open(name) : nullptr;
}

std::vector<ModelFile> Files::Opened(const std::string& first) const {
  const Lock lock(mutex_);
  std::vector<ModelFile> files = {opened_.at(first)};
  for (const auto& [name, file] : opened_) {
    if (name != first) files.push_back(file);
  }
  return files;
}

}  // namespace tensormount::orbax
