#pragma once

#include "pack/units.h"
#include "source/runtime.h"

namespace tensormount {

// Runs the ordinary readers over the files, to learn which bytes are elements of which type, and which are headers.
// `source` is what messages call their folder.
void FindTensors(const std::string& source, std::vector<pack::FileToPack>& files, const Runtime& runtime);

}  // namespace tensormount
