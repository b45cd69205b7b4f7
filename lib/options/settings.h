#pragma once

// Parses the options of -o.

#include <string>
#include <vector>

#include "open/place.h"
#include "options/mount_options.h"
#include "source/runtime.h"
#include "tree/views/view.h"

namespace tensormount {

// Everything that -o sets, for the command and the library alike.
struct Settings {
  bool use_cache = true;
  std::optional<Path> cache_folder;  // If absent, the application chooses.
  uint64_t cache_bytes = 4 * kGiB;
  bool cache_all = false;
  uint64_t memory_bytes = CacheOptions().memory_bytes;
  unsigned threads = RuntimeOptions().threads;
  unsigned threads_ahead = 0;
  bool verify = true;
  bool verify_sha256 = false;
  Assumptions assume;
  bool is_remote = false;  // Whether the source or its shards are at a URL.
  OpenOptions open;
  MountOptions mount;
  bool collection = false;
  bool nofail = false;  // fstab's option: a missing source is no error.
  bool remount = false;
  std::vector<const View*> views = {kViews.begin(), kViews.end()};
};

// Each of `lists` is NAME[=VALUE],... with `\,` for a comma in a value. With `sloppy`, unknown names are ignored.
Settings ParseSettings(const std::vector<std::string>& lists, const std::string& source, bool sloppy = false);

// "4G", "1.5GiB", "500MB": all powers of 1024. `option` names it in an error.
uint64_t ParseSize(const std::string& option, const std::string& text);

// The options of -o, grouped by the commands on which they have an effect. These are bits of a mask.
enum SettingGroup : uint8_t {
  kCacheSettings = 1,
  kSourceSettings = 2,  // How the source is found, read and checked.
  kPassSettings = 4,    // Changes to its tensors and metadata.
  kTreeSettings = 8,
  kMountSettings = 16,
  kAllSettings = 31,
};

// The table of options for --help.
std::string SettingsHelp(unsigned groups);

}  // namespace tensormount
