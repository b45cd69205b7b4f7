#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensormount {

// To standard output, unbuffered. Throws if it cannot be written.
void Print(std::string_view text);

// Aligned and fitted on a terminal; otherwise tab-separated, with no heading.
class TextTable {
 public:
  enum class Align { kLeft, kRight };
  struct Column {
    std::string heading;
    Align align = Align::kLeft;  // Only numbers go on the right.
    bool is_essential = false;   // It stays however narrow the terminal is.
  };

  explicit TextTable(std::vector<Column> columns);

  // Whether people read it, so that sizes may be rounded.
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
