#pragma once

// Python's pickle as inert data. Nothing is imported or called: a call becomes an object that holds its arguments.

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
    kLongText,        // A long text, not a byte string.
    kLatin1,          // Latin-1 characters encoded as UTF-8, as Python 3 writes bytes before protocol 3.
    kEscapedLatin1,   // The same in protocol 0.
    kEscapedPython2,  // A str in protocol 0.
  };

  SourcePtr stored;
  Encoding encoding = Encoding::kRaw;
};

// A handle to one value of a Document, which must outlive it. Asking for a missing item or the wrong type gives None,
// zero or an empty result, so a path can be followed without checks.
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
  // The indices of an object's parts, for operator[].
  enum Part : size_t { kCallable, kArguments, kState, kAppended, kAssigned, kPartCount };

  Value() = default;

  Kind kind() const;
  bool Is(Kind other) const { return kind() == other; }
  int64_t integer() const;
  double real() const { return std::bit_cast<double>(integer()); }
  // Text, bytes, or a global as "module.name".
  std::string_view text() const;
  // Only for a kBlob. All but very short byte strings are blobs.
  Blob blob() const;
  // For an object, the name of the class or function that creates it, if that is a global.
  std::string_view callable() const;

  // The number of items. A dict counts its keys and values alternately, and a persistent id has one item.
  size_t size() const;
  Value operator[](size_t index) const;
  // The dict itself, or for an OrderedDict or another subclass, the dict of its assigned items.
  Value entries() const { return Is(Kind::kObject) ? (*this)[kAssigned] : *this; }
  // The entry of a dict, or the attribute of an object.
  Value Find(std::string_view key) const;

  // Identifies a value that has items. It is less than the document's size().
  size_t place() const { return handle_ >> kTagBits; }

 private:
  friend class Document;
  // The low bits of a handle are a tag: a Kind, kSmallInt or kTuple. The other bits are a small integer, or an index
  // into the document's words or texts.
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

// Owns the values of one pickle, which may share and contain each other. It takes about five bytes for each opcode
// (step).
class Document {
 public:
  static constexpr uint64_t kStepsOfAMillionTensors = 48'000'000;
  static constexpr uint64_t kMaxSteps = 250'000'000;

  // Called for each object after BUILD sets its state. It may skip raw bytes that follow in the file, and return their
  // extent, which becomes the object's kAppended.
  using AfterBuildHook = std::optional<Extent> (*)(const Value&, Cursor&);

  // Reads one pickle, through its STOP.
  explicit Document(Cursor& in, uint64_t max_steps = kStepsOfAMillionTensors, AfterBuildHook interlude = nullptr);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Value root() const { return root_; }
  size_t size() const { return words_.size(); }
  const std::deque<Value>& persistent_ids() const { return persistent_ids_; }

 private:
  friend class Value;
  class Machine;

  // The layout in `words_`: a number has two words. A tuple has its count and items. A list or dict has its count, the
  // index of its items and their capacity. An object has its parts. A blob has its offset, size and encoding.
  SourcePtr source_;
  Words words_;
  std::deque<std::string_view> texts_;
  std::deque<std::string> text_blocks_;
  std::deque<Value> persistent_ids_;
  Value root_;
};

}  // namespace tensormount::pickle
