#pragma once

// The Source for a file on this machine.

#include <string>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Opens the file at `real_path` through `runtime.files`. The source reports `disk_path` as its path, and `name` in
// messages. The two paths differ only for a file in a shrunk folder that is not mounted: `real_path` is then the file's
// location in the store.
SourcePtr OpenLocalFile(const Path& real_path, const Path& disk_path, const std::string& name, Runtime& runtime);

}  // namespace tensormount
