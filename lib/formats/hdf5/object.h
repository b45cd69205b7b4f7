#pragma once

// Parses HDF5 object headers.

#include "formats/hdf5/file.h"

namespace tensormount::hdf5 {

enum class MessageType : uint16_t {
  kDataspace = 0x01,
  kLinkInfo = 0x02,
  kDatatype = 0x03,
  kOldFillValue = 0x04,
  kFillValue = 0x05,
  kLink = 0x06,
  kExternalFiles = 0x07,
  kLayout = 0x08,
  kFilters = 0x0B,
  kAttribute = 0x0C,
  kContinuation = 0x10,
  kSymbolTable = 0x11,
  kAttributeInfo = 0x15,
  kLastKnown = 0x18,
};

// A group, a dataset or a named type, represented by the messages in its header.
class Object {
 public:
  struct Message {
    MessageType type;
    Fields body;
  };

  Object(File& file, uint64_t address);

  const std::vector<Message>& messages() const { return messages_; }
  // Returns the first message of this type.
  std::optional<Fields> Find(MessageType type) const;
  // Why some of the object's header messages could not be read, or an empty string if all were.
  const std::string& why_unsupported() const { return why_unsupported_; }

  // Follows a reference to a datatype that is stored in another object, and returns that datatype's message. Returns
  // nullopt if the reference points into the file's table of shared messages, which is not supported.
  static std::optional<Fields> FindSharedType(File& file, Fields reference);

 private:
  Object(File& file, uint64_t address, bool follows_references);
  Fields ReadFirstBlock(File& file, uint64_t address);
  void Add(File& file, MessageType type, uint8_t flags, Fields body);

  bool follows_references_;
  bool is_old_ = true;
  uint64_t message_head_size_ = 8;
  std::vector<Message> messages_;
  std::string why_unsupported_;
};

}  // namespace tensormount::hdf5
