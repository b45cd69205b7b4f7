#pragma once

#include "c/tensormount.h"
#include "source/stream.h"

namespace tensormount {

// A tensormount_saved, with what it points to.
struct Saved : tensormount_saved {
  std::string report_text;
  std::vector<std::string> warning_texts;
  std::vector<const char*> warning_list;
};

// Nothing reads the arrays once it has returned.
std::unique_ptr<Saved> Save(const Path& path, std::span<const tensormount_array> arrays,
                            const tensormount_save_options& options, Job& job);

// Of a list that is null, or ends in null.
std::vector<std::string> StringsOf(const char* const* list);

}  // namespace tensormount
