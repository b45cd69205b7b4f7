#include "daemon/direct_io.h"

#include "base/numbers.h"
#include "process/log.h"

namespace tensormount {
namespace {

// These constants come from <linux/fuse.h> of Linux 6.6. We build with older headers, so they are copied here.
//
// Byte offsets in a FUSE_INIT request.
constexpr size_t kOpcodeAt = 4, kOfferedFlagsAt = 52, kOfferedFlags2At = 56;
constexpr size_t kAgreedFlagsAt = 12, kAgreedFlags2At = 32;  // Byte offsets in the body of the FUSE_INIT reply.
constexpr uint32_t kInitOpcode = 26;
constexpr uint32_t kHasFlags2 = 1U << 30;
constexpr uint32_t kDirectIoAllowsMmap = 1U << 4;

uint32_t WordAt(ByteSpan message, size_t offset) {
  return offset + sizeof(uint32_t) <= message.size() ? Load<uint32_t>(&message[offset]) : 0;
}

}  // namespace

void DirectIo::InspectRequest(ByteSpan request) {
  if (mode_ == Mode::kOff || WordAt(request, kOpcodeAt) != kInitOpcode) return;
  owes_reply_ = (WordAt(request, kOfferedFlagsAt) & kHasFlags2) != 0 &&
                (WordAt(request, kOfferedFlags2At) & kDirectIoAllowsMmap) != 0;
  if (!owes_reply_ && mode_ == Mode::kOn)
    LogWarning("direct_io is left off: before Linux 6.6 it would break shared mappings");
}

// The kernel sends no other request until FUSE_INIT is answered. So the first reply after FUSE_INIT must be its answer.
void DirectIo::AmendReply(std::span<const iovec> reply) {
  if (!owes_reply_ || !owes_reply_.exchange(false) || reply.size() != 2) return;
  const MutableByteSpan body(static_cast<uint8_t*>(reply[1].iov_base), reply[1].iov_len);
  if (body.size() < kAgreedFlags2At + sizeof(uint32_t)) return;
  StoreAt<uint32_t>(&body[kAgreedFlagsAt], WordAt(body, kAgreedFlagsAt) | kHasFlags2);
  StoreAt<uint32_t>(&body[kAgreedFlags2At], WordAt(body, kAgreedFlags2At) | kDirectIoAllowsMmap);
  is_on_ = true;
}

}  // namespace tensormount
