#include "formats/hdf5/object.h"

namespace tensormount::hdf5 {
namespace {

constexpr std::string_view kObjectHeader = "an object's header";

std::string_view MessageName(MessageType type) {
  using enum MessageType;
  if (type == kDataspace) return "a shape";
  if (type == kDatatype) return "a type";
  if (type == kLayout) return "a dataset's layout";
  if (type == kFilters) return "a dataset's list of filters";
  if (type == kAttribute) return "an attribute";
  return type == kLink ? "a link" : kObjectHeader;
}

}  // namespace

Object::Object(File& file, uint64_t address) : Object(file, address, true) {}

Object::Object(File& file, uint64_t address, bool follows_references) : follows_references_(follows_references) {
  constexpr uint64_t kCostOfAMessage = 32;  // Even an empty message takes memory.
  std::vector<Fields> blocks = {ReadFirstBlock(file, address)};
  for (size_t index = 0; index < blocks.size(); ++index) {
    for (Fields block = blocks[index]; block.remaining() >= message_head_size_;) {
      Fields head = block.Part(message_head_size_, kObjectHeader);
      const auto type = static_cast<MessageType>(head.Number(is_old_ ? 2 : 1));
      Fields body = block.Part(head.U16(), MessageName(type));
      file.Charge(kCostOfAMessage);
      if (type != MessageType::kContinuation) {
        Add(file, type, head.U8(), std::move(body));
        continue;
      }
      const Extent more{body.Address(), body.Length()};
      blocks.push_back(is_old_ ? file.Read(more, "", kObjectHeader)
                               : file.ReadChecked({more.offset, more.size - kChecksumSize}, "OCHK", kObjectHeader));
    }
  }
}

Fields Object::ReadFirstBlock(File& file, uint64_t address) {
  enum : uint8_t { kSizeBits = 3, kHasCreationOrder = 4, kHasThresholds = 16, kHasTimes = 32 };
  Fields start = file.Read({address, 6}, "", kObjectHeader);
  const std::string_view signature = start.Take(4);
  is_old_ = signature != "OHDR";
  if (is_old_) {
    start.Require(signature[0] == 1);
    return file.Read({address + 16, file.Read({address + 8, 4}, "", kObjectHeader).U32()}, "", kObjectHeader);
  }
  start.Require(start.U8() == 2);
  const uint8_t flags = start.U8();
  message_head_size_ = (flags & kHasCreationOrder) != 0 ? 6 : 4;
  const Extent size_field{address + 6 + ((flags & kHasTimes) != 0 ? 16 : 0) + ((flags & kHasThresholds) != 0 ? 4 : 0),
                          uint64_t{1} << (flags & kSizeBits)};
  const uint64_t size = file.Read(size_field, "", kObjectHeader).Number(size_field.size);
  const uint64_t head_size = size_field.end() - address;
  Fields block = file.ReadChecked({address, tensormount::Add(head_size, size).value_or(kMaxSize)}, "", kObjectHeader);
  block.Skip(head_size);
  return block;
}

void Object::Add(File& file, MessageType type, uint8_t flags, Fields body) {
  enum : uint8_t { kIsShared = 2, kMustBeUnderstood = 128 };
  if (type > MessageType::kLastKnown && (flags & kMustBeUnderstood) != 0)
    why_unsupported_ = "it uses a newer feature of HDF5";
  if ((flags & kIsShared) == 0) return messages_.push_back({type, std::move(body)});
  if (type == MessageType::kAttribute) return;
  std::optional<Fields> shared =
      type == MessageType::kDatatype && follows_references_ ? FindSharedType(file, body) : std::nullopt;
  if (shared) return messages_.push_back({type, std::move(*shared)});
  why_unsupported_ = "it is described in the file's table of shared messages, which is not read";
}

std::optional<Fields> Object::Find(MessageType type) const {
  const auto found = std::ranges::find(messages_, type, &Message::type);
  return found != messages_.end() ? std::optional(found->body) : std::nullopt;
}

std::optional<Fields> Object::FindSharedType(File& file, Fields reference) {
  constexpr uint8_t kInTable = 1;
  const uint8_t version = reference.U8();
  if (reference.U8() == kInTable && version >= 3) return std::nullopt;
  if (version == 1) reference.Skip(6 + file.length_size());
  return Object(file, reference.Address(), false).Find(MessageType::kDatatype);
}

}  // namespace tensormount::hdf5
