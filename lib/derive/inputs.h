#pragma once

// Opens the extra files that are needed to change a model, such as a LoRA adapter. The argument `user` is the model
// being changed. The files and their checksums are recorded in it, so that permission checks, `verify` and change
// detection cover them too.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Opens the model at `source`, and throws if any of its weights cannot be read. If `source` is a folder, opens the
// first file of `preferred` that exists there.
Model OpenInput(const std::string& source, Model& user, Runtime& runtime,
                const std::vector<std::string>& preferred = {});
// Opens the first of `paths` that exists in the folder of `source`, or returns null. The caller must add the file to
// the model's inputs.
SourcePtr FindInFolder(const std::string& source, const std::vector<std::string>& paths, Runtime& runtime);
// Opens a local file.
SourcePtr OpenInputFile(const Path& path, Model& user, Runtime& runtime);

}  // namespace tensormount::derive
