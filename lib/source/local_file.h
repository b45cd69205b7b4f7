#pragma once

// The Source for a file on this machine.

#include <string>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Opens the file at `real_path` through the runtime's OpenFiles. The source reports `disk_path` and `name` as its own.
// The two paths differ only in an unmounted shrunk folder, whose files are really in the store.
SourcePtr OpenLocalFile(const Path& real_path, const Path& disk_path, const std::string& name, Runtime& runtime);

}  // namespace tensormount
