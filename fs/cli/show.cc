#include <fmt/ranges.h>
#include <unistd.h>

#include "cli/array_text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "model/heat_map.h"
#include "model/values.h"
#include "ops/tensor_slice.h"

namespace tensormount {
namespace {

struct ShowArguments {
  SourceArgument source;
  std::string slice;
  bool picture = false;
};

std::vector<long double> ReadPrinted(const TensorSlice& slice, Runtime& runtime) {
  constexpr uint64_t kMaxPrinted = 1'000'000;
  const std::vector<Shape> printed = PrintedIndexes(slice.shape());
  uint64_t count = 1;
  for (const Shape& indexes : printed) count *= indexes.size();
  if (count > kMaxPrinted)
    throw Error(kUsage, slice.tensor().name, "that is too many values to print", "choose a slice");

  const size_t parts = slice.tensor().dtype->kind == DType::Kind::kComplex ? 2 : 1;
  const ValueReader reader(AsReals(slice.tensor()), runtime);
  std::vector<long double> values(count * parts);
  Shape index(printed.size());
  for (uint64_t number = 0; number < count; ++number) {
    for (uint64_t axis = index.size(), rest = number; axis-- > 0; rest /= printed[axis].size()) {
      index[axis] = printed[axis][rest % printed[axis].size()];
    }
    reader.Read(slice.ElementAt(index) * parts, std::span(values).subspan(number * parts, parts), {});
  }
  return values;
}

// Returns one character cell: a half block that shows two pixels in colour.
std::string ColouredCell(uint8_t upper, std::optional<uint8_t> lower) {
  const std::string ground = lower ? fmt::format("48;2;{}", fmt::join(HeatMap::ColourOf(*lower), ";")) : "49";
  return fmt::format("\x1b[38;2;{};{}m▀", fmt::join(HeatMap::ColourOf(upper), ";"), ground);
}

std::string Legend(const HeatMap& map, const HeatMap::Layout& layout) {
  constexpr std::string_view kPlain = "\x1b[0m";
  std::string text = fmt::format("{:.3g} ", -map.limit);
  for (int pixel = 0; pixel <= 2 * HeatMap::kZero; pixel += HeatMap::kZero / 6) text += ColouredCell(pixel, pixel);
  text += fmt::format("{} {:.3g}", kPlain, map.limit);
  for (const auto& [pixel, name] : {std::pair(HeatMap::kNan, "NaN"), {HeatMap::kInfinity, "infinity"}}) {
    if (std::ranges::count(map.pixels, pixel) > 0)
      text += fmt::format("  {}{} {}", ColouredCell(pixel, pixel), kPlain, name);
  }
  if (layout.rows_per_pixel * layout.columns_per_pixel == 1) return text;
  return text + fmt::format("  (the largest of each {}x{})", layout.rows_per_pixel, layout.columns_per_pixel);
}

// Draws a heat map. Each character cell shows two pixels, one above the other, so that pixels are square. A small
// tensor is enlarged.
std::string Picture(const Tensor& tensor, Runtime& runtime) {
  constexpr uint64_t kMaxHeight = 80;
  constexpr uint64_t kLargestPixel = 4;
  const size_t columns = TerminalWidth(STDOUT_FILENO) > 0 ? TerminalWidth(STDOUT_FILENO) : 80;
  const auto layout = HeatMap::Layout::Of(tensor.shape, columns, kMaxHeight);
  const HeatMap map = HeatMap::Of(tensor, layout, runtime, {});
  const uint64_t zoom = std::min({kLargestPixel, columns / layout.width(), kMaxHeight / layout.height()});
  std::string text;
  for (uint64_t y = 0; y < layout.height() * zoom; y += 2) {
    for (uint64_t x = 0; x < layout.width() * zoom; ++x) {
      const auto at = [&](uint64_t line) { return map.pixels[line / zoom * layout.width() + x / zoom]; };
      text += ColouredCell(at(y), y + 1 < layout.height() * zoom ? std::optional(at(y + 1)) : std::nullopt);
    }
    text += "\x1b[0m\n";
  }
  return text + Legend(map, layout);
}

ExitStatus RunShow(const ShowArguments& arguments) {
  const Session session(arguments.source, Purpose::kRead);
  const OpenedPtr opened = session.Open();
  Runtime& runtime = session.runtime();
  const TensorSlice slice = TensorSlice::Parse(opened->model(Need::kWhateverIsThere), arguments.slice);
  Print((arguments.picture ? Picture(slice.AsTensor(runtime), runtime)
                           : ArrayText(slice.shape(), *slice.tensor().dtype, ReadPrinted(slice, runtime))) +
        "\n");
  WarnIfQuantised(*opened, runtime, "its tensors are");
  return kSuccess;
}

}  // namespace

Action DeclareShow(CLI::App& command) {
  const auto arguments = std::make_shared<ShowArguments>();
  AddSource(command, arguments->source);
  command.add_option("TENSOR", arguments->slice, "A name, or a slice such as 'NAME[0:4,8:16]'")->required();
  command.add_flag("--picture", arguments->picture, "Draw a heat map");
  return [arguments] { return RunShow(*arguments); };
}

}  // namespace tensormount
