#include "source/relabelled.h"

namespace tensormount {
namespace {

class RelabelledSource final : public Filter<> {
 public:
  RelabelledSource(const SourcePtr& input, std::string name, const FolderEntry& entry)
      : Filter(input, input->size()),
        name_(std::move(name)),
        attributes_(entry.attributes),
        disk_path_(entry.disk_path) {}

  std::string name() const override { return name_; }
  Attributes attributes() const override { return attributes_; }
  Path disk_path() const override { return disk_path_; }
  Key identity() const override { return input().identity(); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { input().VisitBlocks(extent, visit); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    input().Read(extent, out, options);
  }

  const std::string name_;
  const Attributes attributes_;
  const std::string disk_path_;
};

}  // namespace

SourcePtr Relabelled(const SourcePtr& input, std::string name, const FolderEntry& entry) {
  return std::make_shared<RelabelledSource>(input, std::move(name), entry);
}

}  // namespace tensormount
