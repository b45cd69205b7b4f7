#include "base/system.h"

#include <linux/magic.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/kernel.h"

namespace tensormount {

const std::string& BootId() {
  static const std::string kId = [] {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return id;
  }();
  return kId;
}

Path HomeFolder() {
  if (Path home = FromEnvironment({"HOME"}); home.is_absolute()) return home;
  if (const passwd* user = getpwuid(geteuid())) return user->pw_dir;
  throw Error(kAbsent, "HOME", "this user has no home folder", "set that variable");
}

bool IsNetworkFilesystem(uint32_t type) {
  constexpr std::array<uint32_t, 7> kTypes = {NFS_SUPER_MAGIC,    kernel::kCifsMagic, kernel::kSmb2Magic,
                                              kernel::kCephMagic, AFS_SUPER_MAGIC,    /*Lustre*/ 0x0BD00BD0,
                                              /*GPFS*/ 0x47504653};
  return std::ranges::count(kTypes, type) > 0;
}

}  // namespace tensormount
