#pragma once

#include <map>

#include "formats/keras/hdf5_types.h"

// What Keras writes of HDF5, which is nearly all its oldest structures. libhdf5 is not safe on bad input.
namespace tensormount::hdf5 {

inline constexpr std::string_view kMagic = "\x89HDF\r\n\x1a\n";

// A group or a dataset.
struct Object {
  std::vector<std::pair<std::string, std::optional<uint64_t>>> links;  // A soft one has no address.
  std::map<std::string, std::string> attributes;                       // Text as it is, and the rest as JSON.
  std::optional<Type> type;
  std::optional<Shape> shape;
  std::optional<Extent> data;
  std::string objection;  // Why it cannot be read, if so.
};

class File {
 public:
  explicit File(const SourcePtr& file);

  uint64_t root() const { return root_; }
  uint64_t end() const { return end_; }
  Object Read(uint64_t address);
  // Links can lead to one object again and again, so all that is read counts towards one limit.
  void Charge(uint64_t bytes);

 private:
  uint64_t Number() { return in_.Read<uint64_t>("an address"); }
  void Expect(uint64_t address, std::string_view signature);
  void ReadMessage(uint16_t type, Extent body, Object& object);
  void ReadLayout(Object& object);
  void ReadLinks(uint64_t node, Extent names, int most_level, Object& group);
  void ReadLink(Object& group);
  void ReadManyLinks(Object& group);
  std::string ReadName(Extent names, uint64_t offset);
  void ReadAttribute(Extent body, Object& object);
  std::string ReadText(const Type& type);
  std::map<uint32_t, Extent> ReadHeap(uint64_t address);

  Cursor in_;
  uint64_t root_ = 0;
  uint64_t end_ = 0;
  uint64_t budget_;
  std::map<uint64_t, std::map<uint32_t, Extent>> heaps_;  // The texts of each, by its address.
};

}  // namespace tensormount::hdf5
