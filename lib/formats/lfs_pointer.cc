#include "formats/lfs_pointer.h"

namespace tensormount {
namespace {

constexpr uint64_t kLargestPointer = kKiB;

}  // namespace

bool IsLfsPointer(std::string_view head) { return head.starts_with("version https://git-lfs"); }

std::string ReadLfsPointer(const Source& file) {
  if (file.size() > kLargestPointer) return "";
  const Bytes content = file.Head(kLargestPointer);
  return IsLfsPointer(content.text()) ? std::string(content.text()) : "";
}

void RequireNoLfsPointer(const Source& file) {
  if (!ReadLfsPointer(file).empty()) throw Error(kMalformed, file.name(), kLfsCause, kLfsRemedy);
}

}  // namespace tensormount
