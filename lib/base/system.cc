#include "base/system.h"

#include <linux/magic.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace tensormount {

const std::string& BootId() {
  static const std::string kId = [] {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return id;
  }();
  return kId;
}

bool IsNetworkFilesystem(uint32_t type) {
  constexpr std::array<uint32_t, 7> kTypes = {NFS_SUPER_MAGIC,    CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC,
                                              CEPH_SUPER_MAGIC,   AFS_SUPER_MAGIC,  /*Lustre*/ 0x0BD00BD0,
                                              /*GPFS*/ 0x47504653};
  return std::ranges::count(kTypes, type) > 0;
}

}  // namespace tensormount
