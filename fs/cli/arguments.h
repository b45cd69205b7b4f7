#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/settings.h"
#include "ops/convert.h"
#include "ops/diff.h"
#include "ops/pack.h"
#include "remote/url.h"

namespace tensormount {

// The command line, parsed. Each command reads the fields it has.
struct Arguments {
  std::string source;
  std::string other;        // The second model of a diff.
  std::string path;         // In the tree.
  std::string destination;  // Or the mount point.
  std::string glob = "*";
  Settings settings;
  bool json = false;
  bool force = false;
  bool lazy = false;
  bool keep_going = false;
  bool sha256 = false;
  bool only_nonfinite = false;
  bool check = false;
  std::string against;
  DiffOptions diff;
  ConvertOptions convert;
  PackOptions pack;

  // For messages and the mount table.
  std::string shown_source() const { return remote::Redacted(source); }
};

enum ExitStatus { kSuccess = 0, kCheckFailed = 1, kWrongUsage = 2, kFailure = 3 };

// One file each.
ExitStatus RunMount(const Arguments& arguments);
ExitStatus RunMountHelper(const Arguments& arguments);
ExitStatus RunUnmount(const Arguments& arguments);
ExitStatus RunInfo(const Arguments& arguments);
ExitStatus RunLs(const Arguments& arguments);
ExitStatus RunCat(const Arguments& arguments);
ExitStatus RunExtract(const Arguments& arguments);
ExitStatus RunVerify(const Arguments& arguments);
ExitStatus RunConvert(const Arguments& arguments);
ExitStatus RunPack(const Arguments& arguments);
ExitStatus RunDiff(const Arguments& arguments);
ExitStatus RunStats(const Arguments& arguments);
ExitStatus RunCacheInfo(const Arguments& arguments);
ExitStatus RunCacheClear(const Arguments& arguments);
ExitStatus RunCacheWarm(const Arguments& arguments);

}  // namespace tensormount
