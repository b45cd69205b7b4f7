#include "cli/print.h"

#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <numeric>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"

namespace tensormount {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestName = 16;

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// Returns the number of terminal columns that `text` takes. fmt pads by display width, so the width can be derived from
// the amount of padding that it adds.
size_t DisplayWidth(std::string_view text) { return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size()); }

// Cuts `text` to `width` columns. It drops the start, since tensor names differ most at their ends.
std::string Shortened(std::string_view text, size_t width) {
  if (DisplayWidth(text) <= width) return std::string(text);
  text.remove_prefix(text.size() - std::min(text.size(), 4 * width));
  while (!text.empty() && (!StartsCharacter(text.front()) || DisplayWidth(text) >= width)) text.remove_prefix(1);
  return "…" + std::string(text);
}

}  // namespace

void Print(std::string_view text) {
  static const File& out = *new File(STDOUT_FILENO, "standard output");  // Never closed.
  out.Write(AsBytes(text));
}

size_t TerminalWidth(int descriptor) {
  winsize window{};
  if (ioctl(descriptor, TIOCGWINSZ, &window) != 0) return 0;
  return window.ws_col > 0 ? window.ws_col : 80;
}

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)), width_(TerminalWidth(STDOUT_FILENO)) {
  if (!is_for_terminal()) return;
  std::vector<std::string> headings;
  std::ranges::transform(columns_, std::back_inserter(headings), &Column::heading);
  Add(headings);
}

void TextTable::Add(std::vector<std::string> cells, bool alarming) {
  for (size_t column = 0; column < cells.size(); ++column) {
    const bool is_number = columns_[column].align == Align::kRight;
    cells[column] = is_for_terminal() || is_number ? Printable(cells[column]) : TableCell(cells[column]);
  }
  rows_.push_back({std::move(cells), alarming});
}

void TextTable::Print() const {
  if (is_for_terminal() && rows_.size() == 1) return;
  const std::vector<size_t> widths = is_for_terminal() ? ColumnWidths() : std::vector<size_t>();
  std::string text;
  for (const Row& row : rows_) {
    text += (is_for_terminal() ? Aligned(row, widths) : fmt::to_string(fmt::join(row.cells, "\t"))) + "\n";
  }
  tensormount::Print(text);
}

// Fits the table to the terminal by narrowing the first column, which holds names. If that is not enough, the last
// columns are hidden, by giving them width 0.
std::vector<size_t> TextTable::ColumnWidths() const {
  std::vector<size_t> widths(columns_.size());
  for (const Row& row : rows_) {
    for (size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], DisplayWidth(row.cells[column]));
    }
  }
  const auto others = [&] {
    return std::accumulate(widths.begin() + 1, widths.end(), size_t{0},
                           [](size_t sum, size_t width) { return width > 0 ? sum + kGap + width : sum; });
  };
  for (size_t column = widths.size() - 1; column >= 2; --column) {
    if (others() + std::min(widths[0], kNarrowestName) > width_ && !columns_[column].is_essential) widths[column] = 0;
  }
  widths[0] = std::min(widths[0], std::max(kNarrowestName, width_ - std::min(width_, others())));
  return widths;
}

std::string TextTable::Aligned(const Row& row, const std::vector<size_t>& widths) const {
  std::string line;
  for (size_t column = 0; column < widths.size(); ++column) {
    if (widths[column] == 0) continue;
    const std::string cell = Shortened(row.cells[column], widths[column]);
    line += columns_[column].align == Align::kRight ? fmt::format("{:>{}}", cell, widths[column])
                                                    : fmt::format("{:<{}}", cell, widths[column]);
    line.append(kGap, ' ');
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return row.alarming && FromEnvironment({"NO_COLOR"}).empty() ? "\x1b[1;31m" + line + "\x1b[0m" : line;
}

}  // namespace tensormount
