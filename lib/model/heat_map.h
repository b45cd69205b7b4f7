#pragma once

// Renders a tensor's values as a heat map.

#include <array>
#include <vector>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// A picture of a tensor's values, on a scale from blue (negative) through white to red (positive). The tensor's type
// must have a decoder.
struct HeatMap {
  // How a shape maps to pixels. Computing it reads no values.
  struct Layout {
    // A shape with more than two axes is flattened to the squarest possible matrix. Rows and columns are then
    // downsampled by integer factors until the picture fits.
    static Layout Of(const Shape& shape, uint64_t max_width, uint64_t max_height);

    uint64_t width() const { return DivideUp(columns, columns_per_pixel); }
    uint64_t height() const { return DivideUp(rows, rows_per_pixel); }

    uint64_t rows = 1;
    uint64_t columns = 1;
    uint64_t rows_per_pixel = 1;
    uint64_t columns_per_pixel = 1;
  };
  using Colour = std::array<uint8_t, 3>;

  static constexpr uint8_t kZero = 126;  // The pixel value for zero. The colour scale runs from 0 to 2 * kZero.
  static constexpr uint8_t kInfinity = 254;
  static constexpr uint8_t kNan = 255;

  // Renders `tensor`. A pixel that covers several values shows the one of largest magnitude, or NaN if any is NaN, so
  // that downsampling hides no outlier.
  static HeatMap Of(const Tensor& tensor, const Layout& layout, Runtime& runtime, const ReadOptions& options);
  static Colour ColourOf(uint8_t pixel);

  std::vector<uint8_t> pixels;  // Row by row.
  // The colour scale runs from -limit to +limit. At most one pixel in 200 is outside that range.
  double limit = 0;
};

}  // namespace tensormount
