#pragma once

#include <deque>
#include <string>
#include <vector>

#include "source/cursor.h"

// Python's pickle as inert data. Nothing is imported or called: a call becomes an object that holds its arguments.
namespace tensormount::pickle {

class Document;

// Bytes that are left where they are in the pickle, since they may be an array's.
struct Blob {
  enum class Encoding : uint8_t {
    kRaw,
    kLongText,        // Not bytes at all.
    kLatin1,          // As UTF-8, which is how Python 3 writes bytes before protocol 3.
    kEscapedLatin1,   // The same in protocol 0.
    kEscapedPython2,  // A str in protocol 0.
  };

  SourcePtr stored;
  Encoding encoding = Encoding::kRaw;
};

// A handle to one value of a Document, which must outlast it. Asking for what a value does not have gives none, zero or
// nothing, so that a path can be followed unchecked.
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
  // An object's items.
  enum Part : size_t { kCallable, kArguments, kState, kAppended, kAssigned, kPartCount };

  Value() = default;

  Kind kind() const;
  bool Is(Kind other) const { return kind() == other; }
  int64_t integer() const;
  double real() const { return std::bit_cast<double>(integer()); }
  // Text, bytes, or a global as "module.name".
  std::string_view text() const;
  // Of a kBlob, which stands for all bytes but a few.
  Blob blob() const;
  // The name of what an object was made by, if that is a global.
  std::string_view callable() const;

  // Of its items: a list's, tuple's or set's; a dict's keys and values in turn; a persistent id's one.
  size_t size() const;
  Value operator[](size_t index) const;
  // The dict that it is, or that an OrderedDict or another subclass was filled from.
  Value entries() const { return Is(Kind::kObject) ? (*this)[kAssigned] : *this; }
  // The entry of a dict, or the attribute of an object.
  Value Find(std::string_view key) const;

  // Equal for one and the same value with items, and less than its document's size().
  size_t place() const { return handle_ >> kTagBits; }

 private:
  friend class Document;
  // The low bits of a handle: a Kind, or one of these two. The rest is a small number, or a place among the document's
  // words or texts.
  static constexpr uint32_t kSmallInt = 12, kTuple = 13, kTagBits = 4;

  Value(const Document* document, uint32_t handle) : document_(document), handle_(handle) {}
  uint32_t tag() const { return handle_ & ((1U << kTagBits) - 1); }

  const Document* document_ = nullptr;
  uint32_t handle_ = 0;
};

// Grows without moving, like a deque, and is several times as quick to index.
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

// Owns the values, which may share and contain each other. It takes about five bytes for each step of the pickle.
class Document {
 public:
  static constexpr uint64_t kStepsOfAMillionTensors = 48'000'000;
  static constexpr uint64_t kMostSteps = 250'000'000;

  // Is shown each object that has been given its state. It may step over raw bytes that follow, which then become the
  // object's kAppended.
  using Interlude = std::optional<Extent> (*)(const Value&, Cursor&);

  // Reads one pickle, through its STOP.
  explicit Document(Cursor& in, uint64_t most_steps = kStepsOfAMillionTensors, Interlude interlude = nullptr);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Value root() const { return root_; }
  size_t size() const { return words_.size(); }
  const std::deque<Value>& persistent_ids() const { return persistent_ids_; }

 private:
  friend class Value;
  class Machine;

  // A number has two words; a tuple its count and items; a list or dict its count, where its items are and the room
  // that they have there; an object its parts; a blob two numbers and its encoding.
  SourcePtr source_;
  Words words_;
  std::deque<std::string_view> texts_;
  std::deque<std::string> text_blocks_;
  std::deque<Value> persistent_ids_;
  Value root_;
};

}  // namespace tensormount::pickle
