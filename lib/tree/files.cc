#include "tree/files.h"

#include <deque>
#include <set>

#include "source/compose.h"

namespace tensormount {
namespace {

using FileOpener = std::function<SourcePtr(const FolderPtr&, const FolderEntry&)>;

// Returns a source that opens the file only when it is read. So a listing costs no network requests, and a file that
// cannot be opened fails only its own reads.
SourcePtr OpenWhenRead(const FolderPtr& folder, const FolderEntry& entry) {
  // A broken symlink has no size. Report 1 byte, so that reading it fails instead of looking like an empty file.
  const bool is_unknown = entry.size == 0 && !entry.id && !folder->is_remote();
  return Deferred(is_unknown ? 1 : entry.size, folder->Describe(entry.name),
                  [folder, name = entry.name] { return folder->Open(name); });
}

class FolderDirectory final : public Directory {
 public:
  FolderDirectory(FolderPtr folder, FileOpener open, bool repeats_data)
      : folder_(std::move(folder)), open_(std::move(open)), repeats_data_(repeats_data) {}

  size_t size() const override { return listing().entries.size(); }
  std::string NameAt(size_t index) const override { return listing().entries.at(index).name; }

  Node At(size_t index) const override {
    const FolderEntry& entry = listing().entries.at(index);
    // Cache the node. An open file remembers that its checksum passed, so reopening the file would repeat the check.
    return listing().nodes[index].Get([&] {
      Node node{.repeats_data = repeats_data_ && !entry.is_folder, .attributes = entry.attributes, .original = &entry};
      if (entry.is_folder)
        node.directory = std::make_shared<FolderDirectory>(folder_->Subfolder(entry.name), open_, repeats_data_);
      if (!entry.is_folder) node.data = open_(folder_, entry);
      return node;
    });
  }

  std::optional<size_t> Find(std::string_view name) const override {
    const std::vector<FolderEntry>& entries = listing().entries;
    const auto found = std::ranges::lower_bound(entries, name, {}, &FolderEntry::name);
    if (found == entries.end() || found->name != name) return std::nullopt;
    return found - entries.begin();
  }

 private:
  struct Listing {
    std::vector<FolderEntry> entries;
    std::deque<Once<Node>> nodes;
  };

  const Listing& listing() const {
    return listing_.Get([&] {
      Listing listing{folder_->List("")};
      std::erase_if(listing.entries, [](const FolderEntry& entry) { return entry.is_special; });
      std::ranges::sort(listing.entries, {}, &FolderEntry::name);
      listing.nodes.resize(listing.entries.size());
      return listing;
    });
  }

  FolderPtr folder_;
  FileOpener open_;
  bool repeats_data_;
  Once<Listing> listing_;
};

}  // namespace

DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data) {
  const auto open = [](const FolderPtr& parent, const FolderEntry& entry) {
    return parent->is_remote() ? OpenWhenRead(parent, entry) : parent->Open(entry.name);
  };
  return std::make_shared<FolderDirectory>(std::move(folder), open, repeats_data);
}

DirectoryPtr ConfigurationDirectory(const Configuration& configuration) {
  constexpr const char* kTemplates = "additional_chat_templates";
  const auto directory = std::make_shared<FixedDirectory>();
  const std::set<std::string> usual(kConfigurationFiles.begin(), kConfigurationFiles.end());
  for (const std::string& name : usual) {
    if (const SourcePtr data = configuration.Open(name)) directory->Add(name, [data] { return Node{data}; });
  }
  const FolderPtr tokenizer = configuration.tokenizer_folder ? configuration.tokenizer_folder : configuration.folder;
  const auto add = [&](const FolderPtr& folder, const auto& is_wanted) {
    if (!folder || !folder->CanList()) return;
    const DirectoryPtr all = std::make_shared<FolderDirectory>(folder, OpenWhenRead, true);
    for (size_t index = 0; index < all->size(); ++index) {
      if (is_wanted(all->NameAt(index))) directory->Add(all->NameAt(index), [all, index] { return all->At(index); });
    }
  };
  add(configuration.folder, [&](const std::string& name) { return !usual.contains(name) && name != kTemplates; });
  add(tokenizer, [&](const std::string& name) { return name == kTemplates; });
  return directory;
}

DirectoryPtr LocalFilesDirectory(FolderPtr folder, std::span<const ModelFile> open_files) {
  const auto by_name = std::make_shared<std::map<std::string, SourcePtr>>();
  for (const ModelFile& file : open_files) by_name->emplace(file.name, file.stored);
  const auto open = [by_name](const FolderPtr& parent, const FolderEntry& entry) {
    const auto found = by_name->find(parent->Describe(entry.name));
    return found != by_name->end() ? found->second : OpenWhenRead(parent, entry);
  };
  return std::make_shared<FolderDirectory>(std::move(folder), open, true);
}

}  // namespace tensormount
