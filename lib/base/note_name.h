#pragma once

// The name of the file that marks an unmounted shrunk folder.

namespace tensormount {

// While a shrunk folder is not mounted, its mount point contains a single file with this name.
inline constexpr const char* kNoteName = "NOT MOUNTED - run tensormount store mount";

}  // namespace tensormount
