#include "formats/pytorch/pickle.h"

#include <fmt/core.h>

#include <charconv>

namespace tensormount::pickle {
namespace {

using Kind = Value::Kind;

// Enough for a million tensors. One byte of pickle can ask for sixty of memory, so both are bounded.
constexpr size_t kMostValues = 10'000'000;
constexpr uint64_t kMostSteps = 48'000'000;
constexpr uint64_t kLongestText = kMiB;
constexpr uint64_t kMostText = 256 * kMiB;

}  // namespace

class Document::Machine {
 public:
  Machine(Cursor& in, Document& document) : in_(in), document_(document) {}

  const Value* Run() {
    for (uint64_t steps = 0; steps < kMostSteps; ++steps) {
      const auto opcode = Read<uint8_t>();
      if (opcode == '.') return Pop();
      if (steps % 1024 == 0 && stack_.size() + marks_.size() > kMostValues) break;
      if (!Control(opcode) && !Scalar(opcode) && !Container(opcode) && !Object(opcode)) {
        in_.FailAt(in_.offset() - 1, fmt::format("pickle opcode {:#04x} is unknown or not data", opcode),
                   "save it again with torch.save");
      }
    }
    FailTooLarge();
  }

 private:
  // Each of these four says whether the opcode was one of its own.
  // clang-format off
  bool Control(uint8_t opcode) {
    switch (opcode) {
      case 0x80: Read<uint8_t>(); break;                         // PROTO
      case 0x95: Read<uint64_t>(); break;                        // FRAME
      case '(': marks_.push_back(stack_.size()); break;
      case '0': if (IsAtMark()) marks_.pop_back(); else Pop(); break;
      case '1': PopToMark(); break;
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

  bool Scalar(uint8_t opcode) {
    switch (opcode) {
      case 'N': PushShared(Kind::kNone); break;
      case 0x88: PushShared(Kind::kBool, 1); break;
      case 0x89: PushShared(Kind::kBool, 0); break;
      case 'K': PushInt(Read<uint8_t>()); break;
      case 'M': PushInt(Read<uint16_t>()); break;
      case 'J': PushInt(Read<int32_t>()); break;
      case 0x8A: PushLong(Read<uint8_t>()); break;
      case 0x8B: PushLong(Read<uint32_t>()); break;
      case 'I': case 'L': PushDecimal(Line()); break;
      case 'G': Push({Kind::kFloat, Load<int64_t>(in_.Take(8, kWhat).data(), std::endian::big)}); break;
      case 'F': Push({Kind::kFloat, std::bit_cast<int64_t>(Parse<double>(Line()))}); break;
      case 0x8C: case 'U': PushText(Kind::kText, Read<uint8_t>()); break;
      case 'X': case 'T': PushText(Kind::kText, Read<uint32_t>()); break;
      case 0x8D: PushText(Kind::kText, Read<uint64_t>()); break;
      case 'C': PushText(Kind::kBytes, Read<uint8_t>()); break;
      case 'B': PushText(Kind::kBytes, Read<uint32_t>()); break;
      case 0x8E: case 0x96: PushText(Kind::kBytes, Read<uint64_t>()); break;
      case 'V': Push({Kind::kText, 0, Keep(Line())}); break;
      case 'S': PushQuoted(Line()); break;
      default: return false;
    }
    return true;
  }

  bool Container(uint8_t opcode) {
    switch (opcode) {
      case ')': PushShared(Kind::kList); break;
      case ']': case 0x8F: Push({Kind::kList}); break;
      case 0x85: case 0x86: case 0x87: Push({Kind::kList, 0, {}, PopLast(opcode - 0x84)}); break;
      case 't': case 'l': case 0x91: Push({Kind::kList, 0, {}, PopToMark()}); break;
      case '}': Push({Kind::kDict}); break;
      case 'd': { const Items items = PopToMark(); Push({Kind::kDict}); Extend(Kind::kDict, items); break; }
      case 'a': Extend(Kind::kList, PopLast(1)); break;
      case 'e': case 0x90: Extend(Kind::kList, PopToMark()); break;
      case 's': Extend(Kind::kDict, PopLast(2)); break;
      case 'u': Extend(Kind::kDict, PopToMark()); break;
      default: return false;
    }
    return true;
  }

  bool Object(uint8_t opcode) {
    switch (opcode) {
      case 'c': stack_.push_back(ReadGlobal()); break;
      case 0x93: { const Items name = PopLast(2); stack_.push_back(Global(name[0]->text, name[1]->text)); break; }
      case 'Q': Push({Kind::kPersistent, 0, {}, PopLast(1)}); break;
      case 'P': Push({Kind::kPersistent, 0, {}, {New({Kind::kText, 0, Keep(Line())})}}); break;
      case 'R': case 0x81: PushObject(PopLast(2)); break;        // REDUCE, NEWOBJ
      case 0x92: PushObject(PopLast(3)); break;                  // Keyword arguments are kept as its state.
      case 'o': PushInstance(PopToMark()); break;
      case 'i': { Items items = PopToMark(); items.insert(items.begin(), ReadGlobal()); PushInstance(items); break; }
      case 'b': { Value* state = Pop(); if (Top()->Is(Kind::kObject)) Top()->items[Value::kState] = state; break; }
      default: return false;
    }
    return true;
  }
  // clang-format on

  using Items = std::vector<Value*>;
  static constexpr std::string_view kWhat = "the pickle";

  template <typename T>
  T Read() {
    return in_.Read<T>(kWhat);
  }

  std::string Line() {
    std::string line;
    for (char c = 0; (c = Read<char>()) != '\n'; line += c) {
      if (line.size() == kLongestText) FailTooLarge();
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
    if ((text_bytes_ += text_bytes) > kMostText) FailTooLarge();
  }

  // Texts are packed into blocks that never grow, so views of them last.
  std::string_view Keep(std::string_view text) {
    std::deque<std::string>& blocks = document_.texts_;
    Charge(text.size());
    if (blocks.empty() || blocks.back().capacity() - blocks.back().size() < text.size()) {
      blocks.emplace_back().reserve(std::max(text.size(), 16 * kKiB));
    }
    return std::string_view(blocks.back().append(text)).substr(blocks.back().size() - text.size());
  }

  Value* New(Value value) {
    if (document_.values_.size() == kMostValues) FailTooLarge();
    return &document_.values_.emplace_back(std::move(value));
  }

  void Push(Value value) { stack_.push_back(New(std::move(value))); }

  // For what cannot change, and comes up in every tensor.
  void PushShared(Kind kind, int64_t number = 0) {
    Value*& known = shared_[(static_cast<uint64_t>(number) * 4 + static_cast<uint64_t>(kind)) % shared_.size()];
    if (known == nullptr || !known->Is(kind) || known->integer != number || !known->items.empty()) {
      known = New({kind, number});
    }
    stack_.push_back(known);
  }
  void PushInt(int64_t number) { PushShared(Kind::kInt, number); }

  // Two's complement, of any length.
  void PushLong(uint32_t size) {
    if (size > sizeof(int64_t)) return PushHuge(size);
    const std::string_view bytes = in_.Take(size, kWhat);
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
    PushInt(number);
  }

  void PushDecimal(const std::string& line) {
    if (line == "00" || line == "01") return Push({Kind::kBool, line[1] - '0'});
    int64_t number = 0;
    const bool fits = std::from_chars(line.data(), line.data() + line.size(), number).ec == std::errc();
    Push({fits ? Kind::kInt : Kind::kHuge, number});
  }

  void PushHuge(uint64_t size) {
    in_.Skip(size, kWhat);
    Push({Kind::kHuge});
  }

  void PushText(Kind kind, uint64_t size) {
    if (size > kLongestText) return PushHuge(size);
    Push({kind, 0, Keep(in_.Take(size, kWhat))});
  }

  void PushQuoted(std::string_view line) {
    if (line.size() < 2) FailMalformed();
    Push({Kind::kText, 0, Keep(line.substr(1, line.size() - 2))});
  }

  Value* Global(std::string_view module, std::string_view name) {
    return New({Kind::kGlobal, 0, Keep(fmt::format("{}.{}", module, name))});
  }

  Value* ReadGlobal() {
    const std::string module = Line();
    return Global(module, Line());
  }

  void PushObject(Items parts) {
    parts.resize(Value::kPartCount);
    Push({Kind::kObject, 0, {}, std::move(parts)});
  }

  void PushInstance(const Items& class_and_arguments) {
    if (class_and_arguments.empty()) FailMalformed();
    PushObject({class_and_arguments[0],
                New({Kind::kList, 0, {}, {class_and_arguments.begin() + 1, class_and_arguments.end()}})});
  }

  // Subclasses of list and dict are objects that get items too.
  void Extend(Kind kind, const Items& items) {
    Value* target = Top();
    if (target->Is(Kind::kObject)) {
      Value*& part = target->items[kind == Kind::kList ? Value::kAppended : Value::kAssigned];
      if (part == nullptr) part = New({kind});
      target = part;
    }
    if (!target->Is(kind) || (kind == Kind::kDict && items.size() % 2 != 0)) FailMalformed();
    target->items.insert(target->items.end(), items.begin(), items.end());
  }

  size_t Floor() const { return marks_.empty() ? 0 : marks_.back(); }
  bool IsAtMark() const { return !marks_.empty() && marks_.back() == stack_.size(); }

  Value* Top() {
    if (stack_.size() == Floor()) FailMalformed();
    return stack_.back();
  }

  Value* Pop() {
    Value* top = Top();
    stack_.pop_back();
    return top;
  }

  Items PopLast(size_t count) {
    if (count > stack_.size() - Floor()) FailMalformed();
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items PopToMark() {
    if (marks_.empty()) FailMalformed();
    Items items = PopLast(stack_.size() - Floor());
    marks_.pop_back();
    return items;
  }

  void Memoise(size_t index) {
    if (index >= kMostValues) FailTooLarge();
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = Top();
  }

  void Recall(size_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) FailMalformed();
    stack_.push_back(memo_[index]);
  }

  [[noreturn]] void FailMalformed() const { in_.Fail("the pickle is malformed", kFetchAgain); }
  [[noreturn]] void FailTooLarge() const {
    in_.Fail("the pickle is past the limits on its size", "save the weights alone, or in shards");
  }

  Cursor& in_;
  Document& document_;
  std::deque<Value*> stack_;
  std::deque<size_t> marks_;
  Items memo_;
  std::array<Value*, 4099> shared_{};  // A prime, since sizes are powers of two.
  uint64_t text_bytes_ = 0;
};

Document::Document(Cursor& in) : root_(Machine(in, *this).Run()) {}

const Value& Value::operator[](size_t index) const {
  static const Value kAbsent;
  return index < items.size() && items[index] != nullptr ? *items[index] : kAbsent;
}

}  // namespace tensormount::pickle
