#include "formats/checkpoint/boxed_tensor.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "base/wording.h"
#include "formats/pytorch/tensors.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount {
namespace {

// When several ranks saved the same box (rectangular part) of a tensor, reads all the copies and fails if they differ.
class ComparedReplicas final : public BoxContents {
 public:
  ComparedReplicas(const BoxedTensor& boxed, const Arrangement& arrangement,
                   std::shared_ptr<const BoxContents> contents)
      : tensor_(boxed.name), contents_(std::move(contents)) {
    const auto start_of = [&](uint32_t box) { return boxed.boxes.start(box); };
    for (const uint32_t replica : arrangement.replicas) {
      const auto used =
          std::ranges::lower_bound(arrangement.used, start_of(replica), std::ranges::lexicographical_compare, start_of);
      replicas_.emplace(*used, replica);
    }
  }

  SourcePtr Stored(size_t box) const override { return contents_->Stored(box); }
  std::string recipe() const override { return "compared " + contents_->recipe(); }
  Integrity integrity() const override { return contents_->integrity(); }

  SourcePtr Open(size_t box) const override {
    const SourcePtr first = contents_->Open(box);
    std::vector<SourcePtr> copies;
    for (auto [at, end] = replicas_.equal_range(box); at != end; ++at) copies.push_back(contents_->Open(at->second));
    return Compared(first, std::move(copies), [tensor = tensor_, file = first->name()](const Source& copy) {
      return Error(kCorrupt, copy.name(),
                   fmt::format("its copy of {} differs from the one in {}", Quoted(tensor), file),
                   {"use files from one save, or take the lowest rank's copy with ", Term::kNoVerifyOption});
    });
  }

 private:
  std::string tensor_;
  std::shared_ptr<const BoxContents> contents_;
  // Several ranks may save the same box (rectangular part) of a tensor. This maps the index of the copy that is served
  // to the indices of the other copies.
  std::multimap<size_t, uint32_t> replicas_;
};

}  // namespace

void BoxedTensor::AddTo(Model& model, std::shared_ptr<const BoxContents> contents, bool compares_replicas,
                        Skipped::Kind if_gaps) const {
  const auto skip = [&](std::string_view fault, Skipped::Kind kind) {
    model.skipped.push_back({name, fmt::format("its parts {} its shape, {}", fault, ShapeText(shape)), kind});
  };
  if (!Multiply(Multiply(Product(shape), dtype->block_bytes), dtype->block_elements))
    return skip("cannot fill", Skipped::Kind::kLost);
  const Arrangement arrangement = Arrangement::Of(shape, boxes);
  switch (arrangement.fit) {
    case Arrangement::Fit::kOutside:
      return skip("reach outside", Skipped::Kind::kLost);
    case Arrangement::Fit::kGaps:
      return skip("leave gaps in", if_gaps);
    case Arrangement::Fit::kOverlaps:
      return skip("overlap in", Skipped::Kind::kLost);
    case Arrangement::Fit::kExact:
      break;
  }
  if (arrangement.replicas.empty()) compares_replicas = false;
  if (compares_replicas) contents = std::make_shared<ComparedReplicas>(*this, arrangement, std::move(contents));
  model.tensors.push_back({name, dtype, pytorch::InElements(shape, *dtype),
                           Assemble(shape, dtype->block_bytes, boxes, arrangement, contents)});
  if (arrangement.replicas.empty() || compares_replicas) return;
  uint64_t bytes = 0;
  for (const uint32_t box : arrangement.replicas) bytes += Product(boxes.size(box)).value() * dtype->block_bytes;
  model.checks.push_back({name, bytes, [contents, replicas = arrangement.replicas](const ReadOptions& options) {
                            for (const uint32_t box : replicas) Stream(*contents->Open(box), options, [](ByteSpan) {});
                          }});
}

}  // namespace tensormount
