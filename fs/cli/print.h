#pragma once

// Text and tables on standard output.

#include <string>
#include <string_view>
#include <vector>

namespace tensormount {

// Writes to standard output, unbuffered. Throws if the write fails.
void Print(std::string_view text);

// A table for standard output. On a terminal it is aligned and fitted to the width. Otherwise it is tab-separated, and
// has no heading.
class TextTable {
 public:
  enum class Align { kLeft, kRight };
  struct Column {
    std::string heading;
    Align align = Align::kLeft;  // Use kRight only for columns of numbers.
    bool is_essential = false;   // The column is shown however narrow the terminal is.
  };

  explicit TextTable(std::vector<Column> columns);

  // Whether the table goes to a terminal. Callers then round sizes and other numbers for a human reader.
  bool is_for_terminal() const { return width_ > 0; }
  // Adds a row, escaping any control characters in its cells. On a terminal, an alarming row is shown in red.
  void Add(std::vector<std::string> cells, bool alarming = false);
  void Print() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    bool alarming;
  };
  std::vector<size_t> ColumnWidths() const;
  std::string Aligned(const Row& row, const std::vector<size_t>& widths) const;

  std::vector<Column> columns_;
  std::vector<Row> rows_;
  size_t width_;
};

// Returns the terminal's width in columns, or 0 if `descriptor` is not a terminal.
size_t TerminalWidth(int descriptor);

}  // namespace tensormount
