#pragma once

// The name of the placeholder file that tells the user to mount a folder that `shrink` has compressed.

namespace tensormount {

// A folder that `shrink` has compressed shows its files only while it is mounted. At other times, the folder contains a
// single file with this name.
inline constexpr const char* kNoteName = "NOT MOUNTED - run tensormount store mount";

}  // namespace tensormount
