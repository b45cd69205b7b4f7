// The stack machine that runs a pickle's opcodes, and so fills a Document.
#include <fmt/core.h>

#include <charconv>

#include "formats/pytorch/blob.h"
#include "formats/pytorch/pickle.h"

namespace tensormount::pickle {
namespace {

using Kind = Value::Kind;
using Encoding = Blob::Encoding;

constexpr size_t kDeepestStack = 10'000'000;
constexpr uint64_t kLongestText = kMiB;
constexpr uint64_t kLongestKeptBytes = 32;
// The longest Python 2 str that is copied into memory, rather than left in the file as a blob. This is higher than the
// limit for bytes, because Python 2 uses str for names as well as for data.
constexpr uint64_t kLongestKeptStr = 255;
constexpr uint64_t kMaxText = 256 * kMiB;

}  // namespace

class Document::Machine {
 public:
  Machine(Cursor& in, Document& document, uint64_t max_steps, AfterBuildHook interlude)
      : in_(in),
        document_(document),
        words_(document.words_),
        max_steps_(std::min(max_steps, kMaxSteps)),
        interlude_(interlude) {
    // A tuple is stored in `words_` as its length and then its items. All empty tuples share this zero at index 0.
    words_.push_back(0);
  }

  Value Run() {
    for (uint64_t steps = 0; steps < max_steps_; ++steps) {
      const auto opcode = Read<uint8_t>();
      if (opcode == '.') return {&document_, Pop()};
      if (steps % 1024 == 0 && stack_.size() + marks_.size() > kDeepestStack) break;
      if (!Control(opcode) && !Scalar(opcode) && !Container(opcode) && !Object(opcode)) {
        in_.FailAt(in_.offset() - 1, fmt::format("pickle opcode {:#04x} is unknown or not data", opcode),
                   "save it again with torch.save");
      }
    }
    FailTooLarge();
  }

 private:
  // Each of these four functions returns whether it handled the opcode.
  // clang-format off
  [[gnu::always_inline]] bool Control(uint8_t opcode) {
    switch (opcode) {
      case 0x80: Read<uint8_t>(); break;                         // PROTO
      case 0x95: Read<uint64_t>(); break;                        // FRAME
      case '(': marks_.push_back(stack_.size()); break;
      case '0': if (IsAtMark()) marks_.pop_back(); else Pop(); break;
      case '1': stack_.resize(PopMark()); break;
      case '2': stack_.push_back(Top()); break;
      case 'q': Memoise(Read<uint8_t>()); break;
      case 'r': Memoise(Read<uint32_t>()); break;
      case 'p': Memoise(Parse<uint32_t>(Line())); break;
      case 0x94: Memoise(memo_.size()); break;
      case 'h': Recall(Read<uint8_t>()); break;
      case 'j': Recall(Read<uint32_t>()); break;
      case 'g': Recall(Parse<uint32_t>(Line())); break;
      default: return false;
    }
    return true;
  }

  [[gnu::always_inline]] bool Scalar(uint8_t opcode) {
    switch (opcode) {
      case 'N': Push(Kind::kNone, 0); break;
      case 0x88: Push(Kind::kBool, 1); break;
      case 0x89: Push(Kind::kBool, 0); break;
      case 'K': PushInt(Read<uint8_t>()); break;
      case 'M': PushInt(Read<uint16_t>()); break;
      case 'J': PushInt(Read<int32_t>()); break;
      case 0x8A: PushLong(Read<uint8_t>()); break;
      case 0x8B: PushLong(Read<uint32_t>()); break;
      case 'I': case 'L': PushDecimal(Line()); break;
      case 'G': PushWide(Kind::kFloat, Load<int64_t>(in_.Take(8, kWhat).data(), std::endian::big)); break;
      case 'F': PushWide(Kind::kFloat, std::bit_cast<int64_t>(Parse<double>(Line()))); break;
      case 0x8C: case 'U': PushText(Kind::kText, Read<uint8_t>()); break;
      case 'X': PushText(Kind::kText, Read<uint32_t>()); break;
      case 'T': PushStr(Read<uint32_t>()); break;
      case 0x8D: PushText(Kind::kText, Read<uint64_t>()); break;
      case 'C': PushText(Kind::kBytes, Read<uint8_t>()); break;
      case 'B': PushText(Kind::kBytes, Read<uint32_t>()); break;
      case 0x8E: case 0x96: PushText(Kind::kBytes, Read<uint64_t>()); break;
      case 'V': PushUnicodeLine(); break;
      case 'S': PushQuoted(SkipLine()); break;
      default: return false;
    }
    return true;
  }

  [[gnu::always_inline]] bool Container(uint8_t opcode) {
    switch (opcode) {
      case ')': stack_.push_back(Value::kTuple); break;
      case 0x85: case 0x86: case 0x87: MakeTuple(Last(opcode - 0x84)); break;
      case 't': case 0x91: MakeTuple(PopMark()); break;
      case ']': case 0x8F: stack_.push_back(Empty(Kind::kList)); break;
      case '}': stack_.push_back(Empty(Kind::kDict)); break;
      case 'l': MakeContainer(Kind::kList, PopMark()); break;
      case 'd': MakeContainer(Kind::kDict, PopMark()); break;
      case 'a': Extend(Kind::kList, Last(1)); break;
      case 'e': case 0x90: Extend(Kind::kList, PopMark()); break;
      case 's': Extend(Kind::kDict, Last(2)); break;
      case 'u': Extend(Kind::kDict, PopMark()); break;
      default: return false;
    }
    return true;
  }

  [[gnu::always_inline]] bool Object(uint8_t opcode) {
    switch (opcode) {
      case 'c': stack_.push_back(ReadGlobal()); break;
      case 0x93: { const Handle name = Pop(); const Handle module = Pop(); stack_.push_back(Global(TextOf(module), TextOf(name))); break; }
      case 'Q': MakePersistent(); break;
      case 'P': Push(Kind::kText, StoreText(Line())); MakePersistent(); break;
      case 'R': case 0x81: MakeObject(Last(2)); break;           // REDUCE, NEWOBJ
      case 0x92: MakeObject(Last(3)); break;                     // NEWOBJ_EX. The keyword arguments become the state.
      case 'o': MakeInstance(PopMark()); break;
      case 'i': MakeTuple(PopMark()); stack_.insert(stack_.end() - 1, ReadGlobal()); MakeObject(Last(2)); break;
      case 'b': Build(Pop()); break;
      default: return false;
    }
    return true;
  }
  // clang-format on

  using Handle = uint32_t;
  static constexpr Handle kUnset = UINT32_MAX;
  // The three words of a list or dict: its count, the index of its first item, and its capacity.
  enum Field : size_t { kCount, kItems, kRoom, kFieldCount };
  static constexpr std::string_view kWhat = "the pickle";

  template <typename T>
  T Read() {
    return in_.Read<T>(kWhat);
  }

  std::string Line() {
    std::string line;
    for (char c = Read<char>(); c != '\n'; c = Read<char>()) {
      if (line.size() == kLongestText) FailTooLarge();
      line += c;
    }
    Charge(line.size());
    return line;
  }

  template <typename T>
  T Parse(const std::string& text) {
    T number{};
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) FailMalformed();
    return number;
  }

  void Charge(uint64_t text_bytes) {
    text_bytes_ += text_bytes;
    if (text_bytes_ > kMaxText) FailTooLarge();
  }

  // Stores `text` and returns its index. Texts are packed into blocks that never reallocate, so views of them stay
  // valid.
  size_t StoreText(std::string_view text) {
    std::deque<std::string>& blocks = document_.text_blocks_;
    Charge(text.size() + sizeof(std::string_view));
    if (blocks.empty() || blocks.back().capacity() - blocks.back().size() < text.size()) {
      blocks.emplace_back().reserve(std::max(text.size(), blocks.size() == 1 ? kKiB : 16 * kKiB));
    }
    document_.texts_.push_back(std::string_view(blocks.back().append(text)).substr(blocks.back().size() - text.size()));
    return document_.texts_.size() - 1;
  }

  static Handle HandleOf(auto tag, size_t place) { return place << Value::kTagBits | static_cast<Handle>(tag); }
  static size_t PlaceOf(Handle handle) { return handle >> Value::kTagBits; }
  bool Is(Handle handle, Kind kind) const { return Value(&document_, handle).tag() == static_cast<Handle>(kind); }
  std::string_view TextOf(Handle handle) const { return Value(&document_, handle).text(); }
  void Push(auto tag, size_t place) { stack_.push_back(HandleOf(tag, place)); }

  // Returns the index at which the next element of `words_` will go. Throws if adding `count` elements would exceed the
  // size limit.
  size_t Next(size_t count) const {
    if (words_.size() + count > max_steps_ + max_steps_ / 16) FailTooLarge();
    return words_.size();
  }

  void PushWide(Kind kind, int64_t bits) {
    Push(kind, Next(2));
    AddWide(bits);
  }

  void AddWide(uint64_t bits) {
    for (const uint32_t half : std::bit_cast<std::array<uint32_t, 2>>(bits)) words_.push_back(half);
  }

  void PushInt(int64_t number) {
    const bool is_small = number >= 0 && number <= UINT32_MAX >> Value::kTagBits;
    if (is_small) return Push(Value::kSmallInt, number);
    PushWide(Kind::kInt, number);
  }

  // Reads a two's complement integer of `size` bytes.
  void PushLong(uint32_t size) {
    if (size > sizeof(int64_t)) return PushHuge(size);
    const std::string_view bytes = in_.Take(size, kWhat);
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
    PushInt(number);
  }

  void PushDecimal(const std::string& line) {
    if (line == "00" || line == "01") return Push(Kind::kBool, line[1] - '0');
    int64_t number = 0;
    const bool fits = std::from_chars(line.data(), line.data() + line.size(), number).ec == std::errc();
    if (fits) return PushInt(number);
    Push(Kind::kHuge, 0);
  }

  void PushHuge(uint64_t size) {
    in_.Skip(size, kWhat);
    Push(Kind::kHuge, 0);
  }

  void PushBlob(Extent extent, Encoding encoding) {
    Push(Kind::kBlob, Next(5));
    AddWide(extent.offset);
    AddWide(extent.size);
    words_.push_back(static_cast<uint32_t>(encoding));
  }

  // Whether the next string is an argument of _codecs.encode, which is how Python 3 pickles bytes before protocol 3.
  bool IsEncoding() const {
    return !stack_.empty() && Is(stack_.back(), Kind::kGlobal) && TextOf(stack_.back()) == "_codecs.encode";
  }

  void PushText(Kind kind, uint64_t size) {
    if (size > kLongestKeptBytes && (kind == Kind::kBytes || IsEncoding()))
      return PushBlob(in_.Skip(size, kWhat), kind == Kind::kBytes ? Encoding::kRaw : Encoding::kLatin1);
    if (size > kLongestText) return PushBlob(in_.Skip(size, kWhat), Encoding::kLongText);
    Push(kind, StoreText(in_.Take(size, kWhat)));
  }

  void PushUnicodeLine() {
    if (IsEncoding()) return PushBlob(SkipLine(), Encoding::kEscapedLatin1);
    Push(Kind::kText, StoreText(Line()));
  }

  void PushStr(uint64_t size) {
    if (size > kLongestKeptStr) return PushBlob(in_.Skip(size, kWhat), Encoding::kRaw);
    PushText(Kind::kText, size);
  }

  Extent SkipLine() {
    const uint64_t start = in_.offset();
    for (uint64_t step = 64;; step = std::min(2 * step, kMiB)) {
      const uint64_t at = in_.offset();
      const size_t end = in_.Take(std::clamp<uint64_t>(in_.remaining(), 1, step), kWhat).find('\n');
      if (end == std::string_view::npos) continue;
      in_.Seek(at + end + 1);
      return {start, at + end - start};
    }
  }

  void PushQuoted(Extent line) {
    if (line.size < 2) FailMalformed();
    const Extent text{line.offset + 1, line.size - 2};
    if (text.size > kLongestKeptStr) return PushBlob(text, Encoding::kEscapedPython2);
    in_.Seek(text.offset);
    Push(Kind::kText, StoreText(Decoded(in_.Take(text.size, kWhat), Encoding::kEscapedPython2)));
    in_.Seek(line.end() + 1);
  }

  Handle Global(std::string_view module, std::string_view name) {
    return HandleOf(Kind::kGlobal, StoreText(fmt::format("{}.{}", module, name)));
  }

  Handle ReadGlobal() {
    const std::string module = Line();
    return Global(module, Line());
  }

  // These consume the stack's items from index `first` to the top.
  void MoveToWords(size_t first) {
    for (size_t index = first; index < stack_.size(); ++index) words_.push_back(stack_[index]);
    stack_.resize(first);
  }

  void MakeTuple(size_t first) {
    const size_t place = Next(1 + stack_.size() - first);
    words_.push_back(stack_.size() - first);
    MoveToWords(first);
    Push(Value::kTuple, place);
  }

  void MakeObject(size_t first) {
    const size_t place = Next(Value::kPartCount);
    stack_.resize(first + Value::kPartCount);
    MoveToWords(first);
    Push(Kind::kObject, place);
  }

  void Build(Handle state) {
    if (!Is(Top(), Kind::kObject)) return;
    words_[PlaceOf(Top()) + Value::kState] = state;
    const std::optional<Extent> data = interlude_ != nullptr ? interlude_({&document_, Top()}, in_) : std::nullopt;
    if (!data) return;
    PushBlob(*data, Encoding::kRaw);
    const Handle blob = Pop();
    words_[PlaceOf(Top()) + Value::kAppended] = blob;
  }

  void MakeInstance(size_t first) {
    if (first == stack_.size()) FailMalformed();
    MakeTuple(first + 1);
    MakeObject(first);
  }

  void MakePersistent() {
    const size_t place = Next(1);
    Charge(sizeof(Value));
    MoveToWords(Last(1));
    Push(Kind::kPersistent, place);
    document_.persistent_ids_.push_back({&document_, stack_.back()});
  }

  Handle Empty(Kind kind) {
    const size_t place = Next(kFieldCount);
    for (size_t field = 0; field < kFieldCount; ++field) words_.push_back(0);
    return HandleOf(kind, place);
  }

  void MakeContainer(Kind kind, size_t first) {
    stack_.insert(stack_.begin() + static_cast<ptrdiff_t>(first), Empty(kind));
    Extend(kind, first + 1);
  }

  // Pops the stack's items from index `first` to the top, and appends them to the container at index `first` - 1. The
  // container is a list, a dict, or an object whose class derives from list or dict.
  void Extend(Kind kind, size_t first) {
    if (first == Floor()) FailMalformed();
    Handle target = stack_[first - 1];
    if (Is(target, Kind::kObject)) {
      Handle& part = words_[PlaceOf(target) + (kind == Kind::kList ? Value::kAppended : Value::kAssigned)];
      if (part == 0) part = Empty(kind);
      target = part;
    }
    const size_t added = stack_.size() - first;
    if (!Is(target, kind) || (kind == Kind::kDict && added % 2 != 0)) FailMalformed();
    uint32_t& count = words_[PlaceOf(target) + kCount];
    uint32_t& items = words_[PlaceOf(target) + kItems];
    if (uint32_t& room = words_[PlaceOf(target) + kRoom]; count + added > room) {
      room = std::max<size_t>(count + added, size_t{2} * count);
      const size_t old = std::exchange(items, Next(room));
      for (size_t index = 0; index < room; ++index) words_.push_back(index < count ? words_[old + index] : 0);
    }
    for (size_t index = first; index < stack_.size(); ++index) words_[items + count++] = stack_[index];
    stack_.resize(first);
  }

  size_t Floor() const { return marks_.empty() ? 0 : marks_.back(); }
  bool IsAtMark() const { return !marks_.empty() && marks_.back() == stack_.size(); }

  // The stack index at which the top `count` items start.
  size_t Last(size_t count) const {
    if (count > stack_.size() - Floor()) FailMalformed();
    return stack_.size() - count;
  }

  Handle Top() const { return stack_[Last(1)]; }

  Handle Pop() {
    const Handle top = Top();
    stack_.pop_back();
    return top;
  }

  size_t PopMark() {
    if (marks_.empty()) FailMalformed();
    const size_t first = marks_.back();
    marks_.pop_back();
    return first;
  }

  void Memoise(size_t index) {
    if (index >= max_steps_ / 3) FailTooLarge();
    while (index >= memo_.size()) memo_.push_back(kUnset);
    memo_[index] = Top();
  }

  void Recall(size_t index) {
    if (index >= memo_.size() || memo_[index] == kUnset) FailMalformed();
    stack_.push_back(memo_[index]);
  }

  [[noreturn]] void FailMalformed() const { in_.Fail("the pickle is malformed", kFetchAgain); }
  [[noreturn]] void FailTooLarge() const {
    in_.FailAt(in_.offset(), "the pickle is past the limits on its size", "save the weights alone, or in shards",
               kUnsupported);
  }

  Cursor& in_;
  Document& document_;
  Words& words_;
  const uint64_t max_steps_;
  const AfterBuildHook interlude_;
  std::vector<Handle> stack_;
  std::vector<uint32_t> marks_;
  Words memo_;
  uint64_t text_bytes_ = 0;
};

Document::Document(Cursor& in, uint64_t max_steps, AfterBuildHook interlude)
    : source_(in.source()), root_(Machine(in, *this, max_steps, interlude).Run()) {}

}  // namespace tensormount::pickle
