#include "source/folder.h"

#include "base/text.h"

namespace tensormount {
namespace {

class NestedFolder final : public Folder {
 public:
  NestedFolder(FolderPtr parent, std::string name) : parent_(std::move(parent)), name_(std::move(name)) {}

  std::string Describe(const std::string& name) const override { return parent_->Describe(JoinPath(name_, name)); }
  std::vector<FolderEntry> List(const std::string& name) const override { return parent_->List(JoinPath(name_, name)); }

  bool is_remote() const override { return parent_->is_remote(); }

 private:
  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    return parent_->Find(JoinPath(name_, name));
  }
  SourcePtr OpenFile(const std::string& name) const override { return parent_->Open(JoinPath(name_, name)); }

  FolderPtr parent_;
  std::string name_;
};

}  // namespace

std::optional<FolderEntry> Folder::Find(const std::string& name) const {
  RequireContained(name);
  std::optional<FolderEntry> entry = FindEntry(name);
  if (entry) entry->name = name;
  return entry;
}

bool Folder::HasFolder(const std::string& name) const {
  if (const std::optional<FolderEntry> entry = Find(name)) return entry->is_folder;
  // A server may have no entry for a folder, only for the files in it.
  return is_remote() && CanList() && !List(name).empty();
}

SourcePtr Folder::Open(const std::string& name) const {
  RequireContained(name);
  return OpenFile(name);
}

FolderPtr Folder::Subfolder(const std::string& name) const {
  if (name.empty()) return shared_from_this();
  RequireContained(name);
  return std::make_shared<NestedFolder>(shared_from_this(), name);
}

bool Folder::CanList() const try {
  List("");
  return true;
} catch (const Error& failure) {
  failure.RethrowUnless({kRefused, kUnsupported});
  return false;
}

std::vector<FolderEntry> Folder::Files() const {
  std::vector<FolderEntry> files = List("");
  std::erase_if(files, [](const FolderEntry& entry) { return entry.is_folder || entry.is_special; });
  std::ranges::sort(files, NaturalLess, &FolderEntry::name);
  return files;
}

std::vector<FolderEntry> Folder::Walk(const std::function<bool(const FolderEntry&)>& wanted) const {
  std::vector<FolderEntry> found = {{.is_folder = true}};
  for (size_t next = 0; next < found.size(); ++next) {
    if (!found[next].is_folder) continue;
    const std::string parent = found[next].name;
    for (FolderEntry& entry : List(parent)) {
      entry.name = JoinPath(parent, entry.name);
      if (!wanted || wanted(entry)) found.push_back(std::move(entry));
    }
  }
  found.erase(found.begin());
  std::ranges::sort(found, {}, &FolderEntry::name);
  return found;
}

void Folder::RequireContained(const std::string& name) const {
  if (IsContainedPath(name)) return;
  throw Error(kRefused, Describe(""), "the name " + Quoted(name) + " leads outside the model's folder",
              "keep a model's files together, and refer to them by relative names");
}

std::string JoinPath(const std::string& folder, const std::string& name) {
  if (folder.empty() || name.empty() || folder.ends_with('/')) return folder + name;
  return folder + "/" + name;
}

}  // namespace tensormount
