#include "formats/flat/java_manifest.h"

#include <deque>

#include "source/cursor.h"

namespace tensormount::flat {
namespace {

enum Tag : uint8_t {
  kNull = 0x70,
  kReference,
  kClass,
  kObject,
  kString,
  kBlock = 0x77,
  kEndOfBlock,
  kLongString = 0x7C
};
constexpr uint32_t kFirstHandle = 0x7E0000;
constexpr int kDeepest = 16;
// The limit on objects in the Java stream. Each array in the manifest takes four, so this allows a million arrays.
constexpr size_t kMaxItems = 4'100'000;
constexpr std::string_view kWhat = "the manifest";

// Anything that a Java serialisation stream can refer back to: a class description, a string or an object.
struct Item {
  std::string text;  // For a string, its text. For a class, one type letter for each field.
  const Item* parent = nullptr;
  bool has_extra_data = false;
  std::optional<uint64_t> number;  // For an object, the value of its Java `long` field, if it has one.
  std::vector<const Item*> children;
};

// Converts Java's modified UTF-8 to UTF-8. Java encodes NUL as two bytes, and a character above U+FFFF as two
// surrogates of three bytes each.
std::string FromModifiedUtf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    size_t used = 1;
    if (text.starts_with("\xC0\x80")) {
      out += '\0';
      used = 2;
    } else if (text.size() >= 6 && text[0] == '\xED' && (text[1] & 0xF0) == 0xA0 && text[3] == '\xED') {
      const int code =
          0x10000 + ((text[1] & 0xF) << 16 | (text[2] & 0x3F) << 10 | (text[4] & 0xF) << 6 | (text[5] & 0x3F));
      out += static_cast<char>(0xF0 | code >> 18);
      for (const int shift : {12, 6, 0}) out += static_cast<char>(0x80 | (code >> shift & 0x3F));
      used = 6;
    } else {
      out += text[0];
    }
    text.remove_prefix(used);
  }
  return out;
}

class ObjectStream {
 public:
  ObjectStream(const SourcePtr& file, uint64_t offset) : in_(file, offset) {
    in_.set_byte_order(std::endian::big);
    if (in_.Read<uint32_t>(kWhat) != 0xACED0005) Fail();
  }

  const Item* Read(int depth = 0) { return ReadTagged(in_.Read<uint8_t>(kWhat), depth); }
  [[noreturn]] void Fail() const { in_.Fail("the manifest of large arrays is damaged", kFetchAgain); }

 private:
  const Item* ReadTagged(uint8_t tag, int depth) {
    if (depth > kDeepest || items_.size() > kMaxItems) Fail();
    if (tag == kNull) return nullptr;
    if (tag == kClass) return ReadClass(depth);
    if (tag == kObject) return ReadObject(depth);
    if (tag == kString || tag == kLongString) {
      const uint64_t size = tag == kString ? in_.Read<uint16_t>(kWhat) : in_.Read<uint64_t>(kWhat);
      if (size > kMiB) Fail();
      return &items_.emplace_back(Item{FromModifiedUtf8(in_.Take(size, kWhat))});
    }
    if (tag != kReference) Fail();
    const uint32_t index = in_.Read<uint32_t>(kWhat) - kFirstHandle;
    if (index >= items_.size()) Fail();
    return &items_[index];
  }

  const Item* ReadClass(int depth) {
    in_.Skip(in_.Read<uint16_t>(kWhat) + sizeof(uint64_t), kWhat);  // The class's name and version.
    Item& description = items_.emplace_back();
    description.has_extra_data = (in_.Read<uint8_t>(kWhat) & 1) != 0;
    for (auto fields = in_.Read<uint16_t>(kWhat); fields > 0; --fields) {
      description.text += in_.Read<char>(kWhat);
      in_.Skip(in_.Read<uint16_t>(kWhat), kWhat);
      if (description.text.back() == 'L') Read(depth + 1);  // The field's class.
    }
    ReadExtraData(description, depth);
    description.parent = Read(depth + 1);
    return &description;
  }

  const Item* ReadObject(int depth) {
    const Item* description = Read(depth + 1);
    Item& object = items_.emplace_back();
    ReadFields(description, object, depth + 1);
    return &object;
  }

  void ReadFields(const Item* description, Item& object, int depth) {
    if (description == nullptr) return;
    if (depth > kDeepest) Fail();
    ReadFields(description->parent, object, depth + 1);
    for (const char type : description->text) {
      if (type == 'L') {
        object.children.push_back(Read(depth + 1));
      } else if (type == 'J') {
        object.number = in_.Read<uint64_t>(kWhat);
      } else if (type == 'F' || type == 'I' || type == 'Z') {
        in_.Skip(type == 'Z' ? 1 : 4, kWhat);
      } else {
        Fail();
      }
    }
    if (description->has_extra_data) ReadExtraData(object, depth);
  }

  // Reads the data that a class's own writeObject method wrote. For a map, that is alternating keys and values.
  void ReadExtraData(Item& owner, int depth) {
    while (true) {
      const auto tag = in_.Read<uint8_t>(kWhat);
      if (tag == kEndOfBlock) return;
      if (tag == kBlock) {
        in_.Skip(in_.Read<uint8_t>(kWhat), kWhat);
      } else {
        owner.children.push_back(ReadTagged(tag, depth + 1));
      }
    }
  }

  Cursor in_;
  std::deque<Item> items_;  // Indexed by the stream's object handles.
};

}  // namespace

Blobs ReadJavaManifest(const SourcePtr& file, uint64_t offset) {
  ObjectStream stream(file, offset);
  const auto child = [&](const Item* parent, size_t index) {
    if (parent == nullptr || index >= parent->children.size() || parent->children[index] == nullptr) stream.Fail();
    return parent->children[index];
  };
  const Item* map = stream.Read();
  if (map == nullptr) stream.Fail();
  Blobs blobs;
  for (size_t i = 0; i < map->children.size(); i += 2) {
    const Item* pair = child(map, i + 1);
    const Extent extent{child(pair, 0)->number.value_or(kMaxSize), child(pair, 1)->number.value_or(kMaxSize)};
    if (!extent.FitsIn(offset)) stream.Fail();
    blobs[child(map, i)->text] = extent;
  }
  return blobs;
}

}  // namespace tensormount::flat
