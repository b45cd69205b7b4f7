#pragma once

// Saves the C API's arrays as a pack.

#include "c/tensormount.h"
#include "source/stream.h"

namespace tensormount {

// A tensormount_saved that owns the strings it points to.
struct Saved : tensormount_saved {
  std::string report_text;
  std::vector<std::string> warning_texts;
  std::vector<const char*> warning_list;
};

// Implements tensormount_save. The arrays are not accessed after it returns.
std::unique_ptr<Saved> Save(const Path& path, std::span<const tensormount_array> arrays,
                            const tensormount_save_options& options, Job& job);

// Copies a null-terminated list of C strings. `list` itself may be null.
std::vector<std::string> StringsOf(const char* const* list);

}  // namespace tensormount
