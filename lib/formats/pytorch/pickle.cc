#include "formats/pytorch/pickle.h"

#include "source/compose.h"

namespace tensormount::pickle {

[[gnu::noinline]] void Words::AddBlock() {
  last_ = blocks_.emplace_back(std::make_unique_for_overwrite<Block>())->data();
}

Value::Kind Value::kind() const {
  return tag() == kSmallInt ? Kind::kInt : tag() == kTuple ? Kind::kList : static_cast<Kind>(tag());
}

int64_t Value::integer() const {
  if (tag() == kSmallInt || Is(Kind::kBool)) return static_cast<int64_t>(place());
  if (!Is(Kind::kInt) && !Is(Kind::kFloat)) return 0;
  return std::bit_cast<int64_t>(std::array{document_->words_[place()], document_->words_[place() + 1]});
}

std::string_view Value::text() const {
  if (document_ == nullptr) return "";
  return Is(Kind::kText) || Is(Kind::kBytes) || Is(Kind::kGlobal) ? document_->texts_[place()] : "";
}

Blob Value::blob() const {
  const Words& words = document_->words_;
  const auto wide = [&](size_t at) { return std::bit_cast<uint64_t>(std::array{words[at], words[at + 1]}); };
  return {Slice(document_->source_, {wide(place()), wide(place() + 2)}),
          static_cast<Blob::Encoding>(words[place() + 4])};
}

std::string_view Value::callable() const {
  const Value maker = Is(Kind::kObject) ? (*this)[kCallable] : Value();
  return maker.Is(Kind::kGlobal) ? maker.text() : "";
}

size_t Value::size() const {
  if (document_ == nullptr) return 0;
  if (Is(Kind::kList) || Is(Kind::kDict)) return document_->words_[place()];
  return Is(Kind::kObject) ? size_t{kPartCount} : Is(Kind::kPersistent) ? 1 : 0;
}

Value Value::operator[](size_t index) const {
  if (document_ == nullptr || index >= size()) return {};
  const Words& words = document_->words_;
  const size_t first = tag() == kTuple                      ? place() + 1
                       : Is(Kind::kList) || Is(Kind::kDict) ? words[place() + 1]
                                                            : place();
  return {document_, words[first + index]};
}

Value Value::Find(std::string_view key) const {
  const auto place_in = [&](const Value& dict) {
    size_t end = dict.Is(Kind::kDict) ? dict.size() : 0;
    while (end > 0 && dict[end - 2].text() != key) end -= 2;
    return end;
  };
  const Value state = Is(Kind::kObject) ? (*this)[kState] : Value();
  if (const size_t end = place_in(state)) return state[end - 1];
  const Value pair = state.Is(Kind::kList) ? state : Value();  // With __slots__, the state is a pair of dicts.
  for (const Value& dict : {entries(), pair[0], pair[1]}) {
    if (const size_t end = place_in(dict)) return dict[end - 1];
  }
  return {};
}

}  // namespace tensormount::pickle
