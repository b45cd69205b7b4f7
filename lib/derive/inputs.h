#pragma once

// Opens the extra files that are needed to change a model, such as a LoRA adapter. In each function, `user` is the
// model being changed. The extra files and their checksums are added to `user`, so that permission checks, the `verify`
// command and change detection also cover those files.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Opens the model at `source`, and throws if any of its weights cannot be read. Records the files that were opened in
// `user`, the model being changed. If `source` is a folder, opens the first file in `preferred` that exists there.
Model OpenInput(const std::string& source, Model& user, Runtime& runtime,
                const std::vector<std::string>& preferred = {});
// Opens the first of `paths` that exists in the folder of `source`, or returns null. Unlike OpenInput, this does not
// record the file. The caller must add the file to `Model::inputs`.
SourcePtr FindInFolder(const std::string& source, const std::vector<std::string>& paths, Runtime& runtime);
// Opens a local file.
SourcePtr OpenInputFile(const Path& path, Model& user, Runtime& runtime);

}  // namespace tensormount::derive
