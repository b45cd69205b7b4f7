#pragma once

// Parses Python pickles without executing them. Nothing is imported or called: a call in the pickle becomes an object
// that holds the function's name and arguments.

#include <deque>
#include <string>
#include <vector>

#include "source/cursor.h"

namespace tensormount::pickle {

class Document;

// A byte string that is left in the file rather than copied, since it may be an array's data.
struct Blob {
  enum class Encoding : uint8_t {
    kRaw,
    kLongText,        // Not bytes, but a Unicode string that is too long to copy into memory.
    kLatin1,          // Latin-1 characters encoded as UTF-8, as Python 3 writes bytes before protocol 3.
    kEscapedLatin1,   // Like kLatin1, but with backslash escapes, as in protocol 0.
    kEscapedPython2,  // A Python 2 str with backslash escapes, as in protocol 0.
  };

  SourcePtr stored;
  Encoding encoding = Encoding::kRaw;
};

// A handle to one value of a Document, which must outlive the handle. Asking for a missing item or the wrong type gives
// None, zero or an empty result. So a chain such as value[0][1].text() needs no checks along the way.
class Value {
 public:
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,
    kText,
    kBytes,
    kHuge,
    kList,
    kDict,
    kGlobal,
    kPersistent,
    kObject,
    kBlob = 14
  };
  // Indices for operator[] on a kObject. If the object's class derives from list, kAppended has the list's items. If
  // the class derives from dict, kAssigned has the dict's items.
  enum Part : size_t { kCallable, kArguments, kState, kAppended, kAssigned, kPartCount };

  Value() = default;

  Kind kind() const;
  bool Is(Kind other) const { return kind() == other; }
  int64_t integer() const;
  double real() const { return std::bit_cast<double>(integer()); }
  // The content of a kText or kBytes, or the "module.name" of a kGlobal. Empty for any other kind.
  std::string_view text() const;
  // Call this only on a kBlob. Every byte string is a kBlob, unless it is very short.
  Blob blob() const;
  // For an object, the "module.name" of the class or function that creates it. Empty if that is not a named global.
  std::string_view callable() const;

  // The number of items that operator[] can return. In a dict, keys and values alternate, and both are counted. A
  // kPersistent (pickle's reference to external data) has one item, which is its ID.
  size_t size() const;
  Value operator[](size_t index) const;
  // Returns the items of a dict subclass such as OrderedDict, as a kDict. A value that is not an object is returned as
  // is.
  Value entries() const { return Is(Kind::kObject) ? (*this)[kAssigned] : *this; }
  // Looks up `key` in a dict, or among the attributes of an object. Returns None if it is absent.
  Value Find(std::string_view key) const;

  // For a container or an object, a number that identifies it within its Document. It is less than Document::size().
  size_t place() const { return handle_ >> kTagBits; }

 private:
  friend class Document;
  // The low kTagBits bits of a handle are a tag: a Kind, kSmallInt or kTuple. For kSmallInt, the other bits are the
  // integer itself. For most other tags, they are an index into the Document's `words_` or `texts_`.
  static constexpr uint32_t kSmallInt = 12, kTuple = 13, kTagBits = 4;

  Value(const Document* document, uint32_t handle) : document_(document), handle_(handle) {}
  uint32_t tag() const { return handle_ & ((1U << kTagBits) - 1); }

  const Document* document_ = nullptr;
  uint32_t handle_ = 0;
};

// An array that grows without moving its elements, like a deque, but is several times faster to index.
class Words {
 public:
  size_t size() const { return size_; }
  uint32_t& operator[](size_t index) const { return (*blocks_[index / kBlockSize])[index % kBlockSize]; }
  void push_back(uint32_t word) {
    if (size_ % kBlockSize == 0) AddBlock();
    last_[size_++ % kBlockSize] = word;
  }

 private:
  static constexpr size_t kBlockSize = 4096;
  using Block = std::array<uint32_t, kBlockSize>;

  void AddBlock();

  std::vector<std::unique_ptr<Block>> blocks_;
  uint32_t* last_ = nullptr;
  size_t size_ = 0;
};

// Owns the values of one pickle. The values may refer to each other, even in cycles. A Document uses about five bytes
// of memory for each opcode. In the limits below, one "step" is one opcode.
class Document {
 public:
  static constexpr uint64_t kStepsOfAMillionTensors = 48'000'000;
  static constexpr uint64_t kMaxSteps = 250'000'000;

  // Called for each object after the BUILD opcode sets its state. The hook may skip raw bytes that follow in the file,
  // and return their extent. Those bytes then become a blob at object[kAppended].
  using AfterBuildHook = std::optional<Extent> (*)(const Value&, Cursor&);

  // Reads one pickle, up to and including its STOP opcode.
  explicit Document(Cursor& in, uint64_t max_steps = kStepsOfAMillionTensors, AfterBuildHook interlude = nullptr);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Value root() const { return root_; }
  size_t size() const { return words_.size(); }
  const std::deque<Value>& persistent_ids() const { return persistent_ids_; }

 private:
  friend class Value;
  class Machine;

  // Each kind of value is stored in `words_` as follows:
  // - A 64-bit integer or a float: two words.
  // - A tuple: its count, then its items.
  // - A list or dict: its count, the index of its first item, and its capacity.
  // - An object: one word for each Value::Part.
  // - A blob: its offset, size and encoding.
  SourcePtr source_;
  Words words_;
  std::deque<std::string_view> texts_;
  std::deque<std::string> text_blocks_;
  std::deque<Value> persistent_ids_;
  Value root_;
};

}  // namespace tensormount::pickle
