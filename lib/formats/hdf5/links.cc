// Reads a group's links. An old-style group keeps them in a symbol table. A new-style group keeps them as messages in
// its header, or in a fractal heap if it has more than eight.
#include "formats/hdf5/links.h"

#include "formats/hdf5/btrees.h"
#include "formats/hdf5/fractal_heap.h"
#include "model/limits.h"

namespace tensormount::hdf5 {
namespace {

class LinkReader {
 public:
  explicit LinkReader(File& file) : file_(file) {}

  std::vector<Link> Read(const Object& group) && {
    for (const auto& [type, body] : group.messages()) {
      if (type == MessageType::kSymbolTable) ReadSymbolTable(body);
      if (type == MessageType::kLink) ReadMessage(body);
      if (type == MessageType::kLinkInfo) ReadHeap(body);
    }
    std::ranges::sort(links_, {}, &Link::name);
    return std::move(links_);
  }

 private:
  void Add(Link link) {
    file_.Charge(link.name.size());
    links_.push_back(std::move(link));
    RequireAtMost(links_.size(), kMaxTensors, "tensors", file_.source()->name());
  }

  Fields ReadNames(uint64_t heap) {
    constexpr std::string_view kWhat = "a group's heap of names";
    Fields header = file_.Read({heap, 8 + 2 * file_.length_size() + file_.address_size()}, "HEAP", kWhat);
    header.Skip(4);
    const uint64_t size = header.Length();
    header.Skip(file_.length_size());
    return file_.Read({header.Address(), size}, "", kWhat);
  }

  void ReadSymbolTable(Fields message) {
    constexpr std::string_view kWhat = "a group's list of links";
    constexpr uint64_t kCachedSize = 24;
    const uint64_t entry_size = file_.length_size() + file_.address_size() + kCachedSize;
    const uint64_t tree = message.Address();
    const Fields names = ReadNames(message.Address());
    ForEachChild(file_, tree, OldTree::kOfGroup, file_.length_size(), [&](const Fields&, uint64_t node) {
      Fields head = file_.Read({node, 8}, "SNOD", kWhat);
      head.Skip(2);
      for (Fields entries = file_.Read({node + 8, head.U16() * entry_size}, "", kWhat); entries.remaining() > 0;) {
        Fields name = names;
        name.Skip(entries.Length());
        const std::optional<uint64_t> address = entries.OptionalAddress();
        entries.Skip(kCachedSize);
        Add({std::string(name.Text()), address ? Link::Kind::kHard : Link::Kind::kSoft, address.value_or(0)});
      }
    });
  }

  void ReadMessage(Fields in) {
    enum : uint8_t { kSizeBits = 3, kHasCreationOrder = 4, kHasKind = 8, kHasEncoding = 16 };
    in.Require(in.U8() == 1);
    const uint8_t flags = in.U8();
    Link link;
    if ((flags & kHasKind) != 0) link.kind = static_cast<Link::Kind>(std::min<int>(in.U8(), 2));
    if ((flags & kHasCreationOrder) != 0) in.Skip(8);
    if ((flags & kHasEncoding) != 0) in.Skip(1);
    link.name = in.Take(in.Number(1U << (flags & kSizeBits)));
    if (link.kind == Link::Kind::kHard) link.address = in.Address();
    Add(std::move(link));
  }

  void ReadHeap(Fields info) {
    info.Require(info.U8() == 0);
    if ((info.U8() & 1) != 0) info.Skip(8);  // Skip the maximum creation index.
    const std::optional<uint64_t> address = info.OptionalAddress();
    if (!address) return;
    FractalHeap heap(file_, *address);
    ForEachRecord(file_, info.Address(), RecordType::kLink, [&](Fields record) {
      record.Skip(4);  // Skip the hash of the link's name.
      ReadMessage(heap.Get(record, "a link"));
    });
  }

  File& file_;
  std::vector<Link> links_;
};

}  // namespace

std::vector<Link> ReadLinks(File& file, const Object& group) { return LinkReader(file).Read(group); }

}  // namespace tensormount::hdf5
