#pragma once

#include <span>

#include "formats/format.h"
#include "source/zip.h"

namespace tensormount {

// A format that lives in a zip.
struct ArchiveFormat {
  bool (*recognise)(const SourcePtr& archive, std::span<const ZipMember> members);
  // Erases the members that it serves as tensors. The rest appear under files/.
  Model (*read)(const Input& input, std::vector<ZipMember>& members);
};

bool StartsLikeZip(const Probe& probe);

// Whether a member's name suggests that its archive is only a wrapping for a model.
bool IsNamedLikeModelFile(const std::string& name);

}  // namespace tensormount
