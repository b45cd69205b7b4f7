#pragma once

#include "model/model.h"
#include "source/runtime.h"

// What a pass takes from outside. Its files and checks become those of `user`, so that permissions, `verify` and a test
// for change cover them.
namespace tensormount::derive {

// All of the model at a SOURCE. If that is a folder, the first of `preferred` that it has.
Model OpenInput(const std::string& source, Model& user, Runtime& runtime,
                const std::vector<std::string>& preferred = {});
// The first of `paths` that the folder of a SOURCE has, or null. The caller adds it to the inputs of the model.
SourcePtr FindInFolder(const std::string& source, const std::vector<std::string>& paths, Runtime& runtime);
// A local file.
SourcePtr OpenInputFile(const Path& path, Model& user, Runtime& runtime);

}  // namespace tensormount::derive
