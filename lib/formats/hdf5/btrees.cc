#include "formats/hdf5/btrees.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kTreeNode = "a node of a B-tree";
constexpr int kDeepestTree = 32;

void VisitOldNode(File& file, uint64_t node, OldTree kind, uint64_t key_size, std::optional<int> expected_level,
                  const ChildVisitor& visit) {
  const uint64_t head_size = 8 + 2 * file.address_size();
  Fields head = file.Read({node, head_size}, "TREE", kTreeNode);
  head.Require(head.U8() == static_cast<uint8_t>(kind));
  const int level = head.U8();
  head.Require(level <= kDeepestTree && level == expected_level.value_or(level));
  Fields entries = file.Read({node + head_size, head.U16() * (key_size + file.address_size())}, "", kTreeNode);
  while (entries.remaining() > 0) {
    Fields key = entries.Part(key_size, kTreeNode);
    const uint64_t child = entries.Address();
    if (level == 0) {
      visit(std::move(key), child);
    } else {
      VisitOldNode(file, child, kind, key_size, level - 1, visit);
    }
  }
}

// Walks an HDF5 version 2 B-tree. A leaf holds only records. An internal node holds N records and then N + 1 child
// pointers. A pointer has the child's address and its number of records. If the child is internal, the pointer also has
// the number of records in the child's whole subtree. Each count field is just wide enough for its largest possible
// value.
class RecordTree {
 public:
  RecordTree(File& file, RecordType type, const RecordVisitor& visit) : file_(file), type_(type), visit_(visit) {}

  void Walk(uint64_t address) {
    Fields header = file_.ReadChecked({address, 18 + file_.address_size() + file_.length_size()}, "BTHD", "a B-tree");
    RequireOwnType(header);
    const uint64_t node_size = header.U32();
    record_size_ = header.U16();
    const int depth = header.U16();
    header.Require(record_size_ > 0 && node_size > kPrefixSize + kChecksumSize && depth <= kDeepestTree);
    header.Skip(2);
    const std::optional<uint64_t> root = header.OptionalAddress();
    const uint64_t root_records = header.U16();
    SizePointers(node_size - kPrefixSize - kChecksumSize, depth);
    const uint64_t found = root && root_records > 0 ? VisitNode(*root, root_records, depth) : 0;
    header.Require(header.Length() == found);
  }

 private:
  static constexpr uint64_t kPrefixSize = 6;

  void RequireOwnType(Fields& fields) const {
    fields.Require(fields.U8() == 0 && fields.U8() == static_cast<uint8_t>(type_));
  }

  void SizePointers(uint64_t room, int depth) {
    uint64_t max_below = room / record_size_;
    count_size_ = BytesToHold(max_below);
    pointer_sizes_ = {0};
    for (int level = 1; level <= depth; ++level) {
      const uint64_t size = file_.address_size() + count_size_ + (level > 1 ? BytesToHold(max_below) : 0);
      const uint64_t max_records = (room - std::min(room, size)) / (record_size_ + size);
      max_below = Add(Multiply(max_records + 1, max_below), max_records).value_or(kMaxSize);
      pointer_sizes_.push_back(size);
    }
  }

  // Returns the number of records in this node's subtree.
  uint64_t VisitNode(uint64_t address, uint64_t records, int level) {
    const uint64_t pointer_size = pointer_sizes_[level];
    const uint64_t size = kPrefixSize + records * (record_size_ + pointer_size) + pointer_size;
    Fields node = file_.ReadChecked({address, size}, level == 0 ? "BTLF" : "BTIN", kTreeNode);
    RequireOwnType(node);
    for (uint64_t record = 0; record < records; ++record) visit_(node.Part(record_size_, kTreeNode));
    uint64_t found = records;
    while (node.remaining() > 0) {
      Fields pointer = node.Part(pointer_size, kTreeNode);
      const uint64_t child = pointer.Address();
      found += VisitNode(child, pointer.Number(count_size_), level - 1);
    }
    return found;
  }

  File& file_;
  const RecordType type_;
  const RecordVisitor& visit_;
  uint64_t record_size_ = 0;
  uint64_t count_size_ = 0;
  std::vector<uint64_t> pointer_sizes_;  // Indexed by the level of the node that holds the pointers.
};

}  // namespace

void ForEachChild(File& file, uint64_t root, OldTree kind, uint64_t key_size, const ChildVisitor& visit) {
  VisitOldNode(file, root, kind, key_size, std::nullopt, visit);
}

void ForEachRecord(File& file, uint64_t header, RecordType type, const RecordVisitor& visit) {
  RecordTree(file, type, visit).Walk(header);
}

}  // namespace tensormount::hdf5
