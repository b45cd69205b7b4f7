#pragma once

// Text and tables on standard output.

#include <string>
#include <string_view>
#include <vector>

namespace tensormount {

// Writes to standard output, unbuffered. Throws if the write fails.
void Print(std::string_view text);

// Aligned and fitted on a terminal; otherwise tab-separated, with no heading.
class TextTable {
 public:
  enum class Align { kLeft, kRight };
  struct Column {
    std::string heading;
    Align align = Align::kLeft;  // Only numbers go on the right.
    bool is_essential = false;   // The column is shown however narrow the terminal is.
  };

  explicit TextTable(std::vector<Column> columns);

  // Whether the table goes to a terminal, where sizes may be rounded.
  bool is_for_terminal() const { return width_ > 0; }
  // Cells may hold text from a model. An alarming row stands out on a terminal.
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

// The columns of the terminal that `descriptor` is, or 0 if it is none.
size_t TerminalWidth(int descriptor);

}  // namespace tensormount
