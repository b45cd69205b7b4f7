#pragma once

// Verified access to the tables of an untrusted FlatBuffer.

#include <flatbuffers/flatbuffers.h>

#include <string>
#include <vector>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount::flat {

using flatbuffers::Table;
using String = flatbuffers::String;
template <typename T>
using List = flatbuffers::Vector<flatbuffers::Offset<T>>;

// Holds one FlatBuffer in contiguous memory while its tables are read. Everything that it returns has been verified.
// Verification is per field, because SameDiff's layouts have changed over the years and one unexpected field should not
// make the tensors unreadable.
class Tables {
 public:
  // `what` names the buffer in error messages.
  Tables(const SourcePtr& buffer, std::string what, Runtime& runtime);

  // With T = Table, only the table's offset and vtable are verified. Use Field to verify and read each field.
  template <typename T>
  const T& Root() {
    if (bytes_.size() < sizeof(flatbuffers::uoffset_t) || verifier_.VerifyOffset(0) == 0) Fail();
    return As<T>(flatbuffers::GetRoot<Table>(bytes_.data()));
  }

  // Verifies and returns a field that is a table, a string or a list. Returns null if the field is absent.
  template <typename T>
  const T* Field(const Table& parent, flatbuffers::voffset_t slot) {
    if (!parent.VerifyOffset(verifier_, slot)) Fail();
    const auto* field = parent.GetPointer<const T*>(slot);
    return field == nullptr ? nullptr : &As<T>(field);
  }

  template <typename T>
  const T& As(const void* unverified) {
    const auto* value = static_cast<const T*>(unverified);
    if (!IsValid(value)) Fail();
    end_offset_ = std::max<uint64_t>(end_offset_, static_cast<const uint8_t*>(unverified) - bytes_.data());
    return *value;
  }

  // Reads a numeric field. Returns zero if the field is absent.
  template <typename T>
  T Scalar(const Table& parent, flatbuffers::voffset_t slot) const {
    const uint8_t* field = parent.GetAddressOf(slot);
    if (field == nullptr) return 0;
    if (!Extent{static_cast<uint64_t>(field - bytes_.data()), sizeof(T)}.FitsIn(bytes_.size())) Fail();
    return tensormount::Load<T>(field);
  }

  // Reads a 32-bit field of a table whose layout is not yet known. Returns nullopt if it is absent or out of bounds.
  std::optional<int32_t> Int32(const Table& parent, flatbuffers::voffset_t slot) const;

  // These functions return copies, and throw if the total size of all copies exceeds a limit. The limit is needed
  // because many tables in a small file can point at the same long value.
  std::string Text(const String* text);
  std::vector<std::string> Texts(const List<String>* texts);
  template <typename T>
  std::vector<T> Numbers(const flatbuffers::Vector<T>* numbers) {
    std::vector<T> copy(Charge(numbers == nullptr ? 0 : numbers->size() * sizeof(T)) / sizeof(T));
    // Use memcpy, because the numbers in the FlatBuffer may be unaligned.
    if (!copy.empty()) std::memcpy(copy.data(), numbers->Data(), copy.size() * sizeof(T));
    return copy;
  }

  // Returns tensor data as a slice of the underlying file. The result does not use the in-memory FlatBuffer, because
  // that buffer lacks the tensor data if it was loaded from the cache.
  SourcePtr Payload(const flatbuffers::Vector<uint8_t>* data);
  // Like the overload above, for a vector of numbers wider than a byte.
  template <typename T>
  SourcePtr Payload(const flatbuffers::Vector<T>& numbers) {
    return Payload(numbers.Data(), uint64_t{numbers.size()} * sizeof(T));
  }
  // Throws if `list_size` exceeds kMaxTensors.
  void RequireWithinLimit(uint64_t list_size) const;

  // Declares that `extent` holds no tables, so that Remember() does not cache those bytes.
  void Exclude(Extent extent) {
    excluded_.push_back(extent);
    end_offset_ = std::max(end_offset_, extent.end());
  }
  // Roughly where the FlatBuffer ends: the highest offset of any table or data that has been accessed so far.
  uint64_t end_offset() const { return end_offset_; }
  // Saves the FlatBuffer in the cache, without its tensor data. The next mount can then list the tensors without
  // downloading, decompressing or verifying the whole buffer.
  void Remember();

  [[noreturn]] void Fail(std::string_view cause = "is cut short or damaged") const;

 private:
  bool IsValid(const Table* table) { return table->VerifyTableStart(verifier_) && verifier_.EndTable(); }
  bool IsValid(const String* text) { return verifier_.VerifyString(text); }
  template <typename T>
  bool IsValid(const List<T>* list) {
    if (!verifier_.VerifyVector(list)) return false;
    RequireWithinLimit(list->size());
    return std::all_of(list->begin(), list->end(), [this](const T* one) { return this->IsValid(one); });
  }
  template <typename T>
  requires std::is_arithmetic_v<T>
  bool IsValid(const flatbuffers::Vector<T>* numbers) { return verifier_.VerifyVector(numbers); }
  template <typename T>
  bool IsValid(const T* table) {
    return table->Verify(verifier_);
  }

  SourcePtr Payload(const uint8_t* data, uint64_t size);
  Bytes Load();
  Key NoteKey() const { return MakeKey("flatbuffer tables", buffer_->identity()); }
  uint64_t Charge(uint64_t bytes);

  SourcePtr buffer_;
  std::string what_;
  Runtime& runtime_;
  bool worth_remembering_ = false;
  Bytes bytes_;
  flatbuffers::Verifier verifier_;
  uint64_t copy_budget_;
  uint64_t end_offset_ = 0;
  std::vector<Extent> excluded_;
};

// Returns the elements of `list`, or an empty vector if `list` is null.
template <typename T>
std::vector<const T*> Elements(const List<T>* list) {
  return list == nullptr ? std::vector<const T*>() : std::vector<const T*>(list->begin(), list->end());
}

}  // namespace tensormount::flat
