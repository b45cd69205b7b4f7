#include "base/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/numbers.h"

namespace tensormount {
namespace {

constexpr const char* kAclAttribute = "system.posix_acl_access";

bool MeansNoAcl(int code) { return code == ENODATA || code == EOPNOTSUPP || code == ENOENT; }

}  // namespace

std::string ReadAcl(const Path& path) {
  for (std::string acl(256, '\0');; acl.resize(2 * acl.size())) {
    const ssize_t size = getxattr(path.c_str(), kAclAttribute, acl.data(), acl.size());
    if (size >= 0) return acl.substr(0, size);
    if (MeansNoAcl(errno)) return "";
    if (errno != ERANGE) throw SystemError(path.native(), "read its permissions");
  }
}

void WriteAcl(const Path& path, const std::string& acl) {
  const bool is_done = acl.empty() ? removexattr(path.c_str(), kAclAttribute) == 0 || MeansNoAcl(errno)
                                   : setxattr(path.c_str(), kAclAttribute, acl.data(), acl.size(), 0) == 0;
  if (!is_done) throw SystemError(path.native(), "set its permissions");
}

struct stat LimitedByAcl(struct stat status, const Path& path) {
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0) return status;
  const std::string acl = ReadAcl(path);
  const mode_t mask = status.st_mode >> 3 & 7;
  mode_t group = mask;
  mode_t others = status.st_mode & 7;
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof(posix_acl_xattr_entry) <= acl.size();
       at += sizeof(posix_acl_xattr_entry)) {
    const auto entry = Load<posix_acl_xattr_entry>(&acl[at]);
    // The reduced mode will be used without the ACL. A user with an ACL entry would then get the "group" or "other"
    // bits, so that entry must limit both. The members of a group with an ACL entry would get the "other" bits, so that
    // entry must limit those bits.
    if (entry.e_tag == ACL_GROUP_OBJ || entry.e_tag == ACL_USER) group &= entry.e_perm;
    if (entry.e_tag == ACL_GROUP || entry.e_tag == ACL_USER) others &= entry.e_perm & mask;
  }
  status.st_mode = (status.st_mode & ~(S_IRWXG | S_IRWXO)) | group << 3 | others;
  return status;
}

}  // namespace tensormount
