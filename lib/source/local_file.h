#pragma once

// The Source for a file on this machine.

#include <string>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Opens the file at `real_path` through `runtime.files`. The returned source reports `disk_path` as its path, and uses
// `name` in messages. The two paths are normally equal. They differ for a file in an unmounted folder that `shrink` has
// compressed: `disk_path` is where the user expects the file, and `real_path` is where `shrink` moved it.
SourcePtr OpenLocalFile(const Path& real_path, const Path& disk_path, const std::string& name, Runtime& runtime);

}  // namespace tensormount
