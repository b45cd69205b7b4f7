#pragma once

// Parses the -o options.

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
  bool nofail = false;  // As in fstab: do not fail if the source is missing.
  bool remount = false;
  std::vector<const View*> views = {kViews.begin(), kViews.end()};
};

// Parses `lists`, each of which is the argument of one -o: a comma-separated list of NAME or NAME=VALUE. A comma in a
// value is written `\,`. With `sloppy`, unknown names are ignored.
Settings ParseSettings(const std::vector<std::string>& lists, const std::string& source, bool sloppy = false);

// Parses a size such as "4G", "1.5GiB" or "500MB". Every unit is a power of 1024. Errors mention `option`.
uint64_t ParseSize(const std::string& option, const std::string& text);

// Groups of -o options, so that each command's help lists only the options that affect it. The values are bit flags.
enum SettingGroup : uint8_t {
  kCacheSettings = 1,
  kSourceSettings = 2,  // How the source is found, read and checked.
  kPassSettings = 4,    // Changes to the model's tensors and metadata.
  kTreeSettings = 8,
  kMountSettings = 16,
  kAllSettings = 31,
};

// Returns the --help text for the options in `groups`, a mask of SettingGroup.
std::string SettingsHelp(unsigned groups);

}  // namespace tensormount
