#include "model/heat_map.h"

#include <cmath>

#include "model/values.h"

namespace tensormount {
namespace {

std::vector<double> FindExtremes(const ValueReader& reader, const HeatMap::Layout& layout, const ReadOptions& options) {
  std::vector<double> extremes(layout.width() * layout.height());
  std::vector<double> values;
  for (uint64_t first = 0; first < reader.count(); first += values.size()) {
    values.resize(std::min<uint64_t>(reader.count() - first, 1 << 17));
    reader.Read<double>(first, values, options);
    for (uint64_t done = 0; done < values.size();) {
      const uint64_t row = (first + done) / layout.columns;
      uint64_t column = (first + done) % layout.columns;
      double* extreme = &extremes[row / layout.rows_per_pixel * layout.width() + column / layout.columns_per_pixel];
      uint64_t left_in_pixel = layout.columns_per_pixel - column % layout.columns_per_pixel;
      for (; column < layout.columns && done < values.size(); ++column, ++done, --left_in_pixel) {
        if (left_in_pixel == 0) {
          ++extreme;
          left_in_pixel = layout.columns_per_pixel;
        }
        if (std::isnan(values[done]) || std::abs(values[done]) > std::abs(*extreme)) *extreme = values[done];
      }
    }
  }
  return extremes;
}

// Returns the magnitude at the ends of the colour scale: the 99.5th percentile of the nonzero magnitudes. If the
// maximum were used, one outlier would turn every other pixel white.
double LimitOf(std::span<const double> values) {
  std::vector<double> magnitudes;
  for (const double value : values) {
    if (std::isfinite(value) && value != 0) magnitudes.push_back(std::abs(value));
  }
  if (magnitudes.empty()) return 0;
  const auto limit = magnitudes.end() - 1 - std::ssize(magnitudes) / 200;
  std::ranges::nth_element(magnitudes, limit);
  return *limit;
}

}  // namespace

HeatMap::Layout HeatMap::Layout::Of(const Shape& shape, uint64_t max_width, uint64_t max_height) {
  const uint64_t count = Product(shape).value();
  Layout layout{1, count};
  uint64_t rows = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    rows *= shape[axis];
    if (axis == 0 || std::max(rows, count / rows) < std::max(layout.rows, layout.columns))
      layout = {rows, count / rows};
  }
  layout.rows_per_pixel = DivideUp(layout.rows, max_height);
  layout.columns_per_pixel = DivideUp(layout.columns, max_width);
  return layout;
}

HeatMap HeatMap::Of(const Tensor& tensor, const Layout& layout, Runtime& runtime, const ReadOptions& options) {
  const std::vector<double> extremes = FindExtremes(ValueReader(tensor, runtime), layout, options);
  HeatMap map{.limit = LimitOf(extremes)};
  for (const double value : extremes) {
    map.pixels.push_back(std::isnan(value)   ? kNan
                         : std::isinf(value) ? kInfinity
                         : value == 0        ? kZero
                                             : kZero + std::lround(kZero * std::clamp(value / map.limit, -1.0, 1.0)));
  }
  return map;
}

HeatMap::Colour HeatMap::ColourOf(uint8_t pixel) {
  if (pixel == kNan) return {0, 200, 0};
  if (pixel > 2 * kZero) return {0, 0, 0};
  Colour colour = pixel < kZero ? Colour{20, 70, 190} : Colour{190, 20, 30};
  for (uint8_t& channel : colour) channel = 255 - (255 - channel) * std::abs(pixel - kZero) / kZero;
  return colour;
}

}  // namespace tensormount
