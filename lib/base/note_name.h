#pragma once

namespace tensormount {

// All that a shrunk folder holds while it is not mounted.
inline constexpr const char* kNoteName = "NOT MOUNTED - run tensormount store mount";

}  // namespace tensormount
