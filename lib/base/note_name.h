#pragma once

// The name of the file that marks an unmounted shrunk folder.

namespace tensormount {

// The name of the only file in a shrunk folder's mount point while the folder is not mounted.
inline constexpr const char* kNoteName = "NOT MOUNTED - run tensormount store mount";

}  // namespace tensormount
