#include "source/relabelled.h"

namespace tensormount {
namespace {

class RelabelledSource final : public Filter<> {
 public:
  RelabelledSource(const SourcePtr& input, std::string name, const Attributes& attributes)
      : Filter(input, input->size()), name_(std::move(name)), attributes_(attributes) {}

  std::string name() const override { return name_; }
  Attributes attributes() const override { return attributes_; }
  Key identity() const override { return input().identity(); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { input().VisitBlocks(extent, visit); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    input().Read(extent, out, options);
  }

  const std::string name_;
  const Attributes attributes_;
};

}  // namespace

SourcePtr Relabelled(const SourcePtr& input, std::string name, const Attributes& attributes) {
  return std::make_shared<RelabelledSource>(input, std::move(name), attributes);
}

}  // namespace tensormount
