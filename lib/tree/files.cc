#include "tree/files.h"

#include <deque>

namespace tensormount {
namespace {

class FolderDirectory final : public Directory {
 public:
  FolderDirectory(FolderPtr folder, bool repeats_data) : folder_(std::move(folder)), repeats_data_(repeats_data) {}

  size_t size() const override { return listing().entries.size(); }
  std::string NameAt(size_t index) const override { return listing().entries.at(index).name; }

  Node At(size_t index) const override {
    const FolderEntry& entry = listing().entries.at(index);
    // Kept, so that a file's check is made once.
    return listing().nodes[index].Get([&] {
      if (entry.is_folder)
        return Node{.directory = FilesDirectory(folder_->Subfolder(entry.name), repeats_data_), .original = &entry};
      return Node{.data = folder_->Open(entry.name), .repeats_data = repeats_data_, .original = &entry};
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
      std::ranges::sort(listing.entries, {}, &FolderEntry::name);
      listing.nodes.resize(listing.entries.size());
      return listing;
    });
  }

  FolderPtr folder_;
  bool repeats_data_;
  Once<Listing> listing_;
};

}  // namespace

DirectoryPtr FilesDirectory(FolderPtr folder, bool repeats_data) {
  return std::make_shared<FolderDirectory>(std::move(folder), repeats_data);
}

}  // namespace tensormount
