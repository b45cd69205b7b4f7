#include "daemon/replies.h"

#include <climits>

namespace tensormount {

void ReplyWithPieces(fuse_req_t request, Pieces pieces) {
  if (pieces.size() >= IOV_MAX) pieces = {Join(pieces)};
  std::vector<iovec> parts;
  parts.reserve(pieces.size());
  for (const Bytes& piece : pieces) parts.push_back({const_cast<uint8_t*>(piece.data()), piece.size()});
  fuse_reply_iov(request, parts.data(), static_cast<int>(parts.size()));
}

bool LoggedFailures::IsNew(const std::exception& failure) {
  constexpr size_t kMaxRemembered = 10000;
  const Lock lock(mutex_);
  if (causes_.size() == kMaxRemembered) causes_.clear();
  return causes_.emplace(failure.what()).second;
}

}  // namespace tensormount
