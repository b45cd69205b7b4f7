#include "cli/array_text.h"

#include <fmt/format.h>

#include <climits>
#include <cmath>
#include <numeric>

namespace tensormount {
namespace {

constexpr uint64_t kMaxPrintedWhole = 1000;
constexpr uint64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;
constexpr int kMaxDecimals = 8;

using Words = std::vector<std::string>;

// Returns the smallest "%e" precision that lets `value` survive printing and parsing unchanged. `value` must be finite.
// `bytes` is the size of its original float type: 2, 4 or 8.
int ShortestPrecision(double value, uint32_t bytes) {
  for (int precision = 0;; ++precision) {
    const double read = std::strtod(fmt::format("{:.{}e}", value, precision).c_str(), nullptr);
    if (bytes == 2   ? ToHalf(read) == ToHalf(value)
        : bytes == 4 ? static_cast<float>(read) == static_cast<float>(value)
                     : read == value) {
      return precision;
    }
  }
}

// Formats a finite value with as few digits as possible. It drops trailing zeros but keeps the decimal point, as in
// "1.".
std::string Shortest(double value, uint32_t bytes, bool is_scientific, int max_decimals) {
  const int precision = ShortestPrecision(value, bytes);
  std::string text = fmt::format("{:#.{}e}", value, std::min(precision, is_scientific ? max_decimals : precision));
  if (!is_scientific) {
    const int decimals = std::max(precision - std::stoi(text.substr(text.find('e') + 1)), 0);
    text = fmt::format("{:#.{}f}", decimals > max_decimals ? value : std::strtod(text.c_str(), nullptr),
                       std::min(decimals, max_decimals));
  }
  const size_t end = std::min(text.find('e'), text.size());
  const size_t kept = text.find_last_not_of('0', end - 1) + 1;
  return text.erase(kept, end - kept);
}

bool NeedsExponents(std::span<const double> values) {
  double least = INFINITY;
  double most = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
  }
  return most >= 1e8 || least < 1e-4 || most / least > 1000;
}

void AlignRight(Words& words) {
  size_t width = 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

// Formats the values, padded so that their decimal points line up.
Words FloatWords(std::span<const double> values, uint32_t bytes, bool always_signed) {
  const bool is_scientific = NeedsExponents(values);
  Words words;
  size_t decimals = 0;
  size_t exponent_size = 0;
  for (const double value : values) {
    const std::string& word =
        words.emplace_back(std::isfinite(value) ? Shortest(value, bytes, is_scientific, kMaxDecimals) : "");
    if (word.empty()) continue;
    const size_t end = std::min(word.find('e'), word.size());
    decimals = std::max(decimals, end - word.find('.') - 1);
    exponent_size = std::max(exponent_size, word.size() - end);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    std::string& word = words[i];
    if (word.empty()) {
      word = std::isnan(values[i]) ? "nan" : values[i] < 0 ? "-inf" : "inf";
    } else if (is_scientific) {
      word = fmt::format("{:#.{}e}", values[i], decimals);
      word.insert(word.find('e') + 2, exponent_size - (word.size() - word.find('e')), '0');
    } else {
      word.resize(word.find('.') + 1 + decimals, ' ');
    }
    if (always_signed && !word.starts_with('-')) word.insert(0, "+");
  }
  AlignRight(words);
  return words;
}

std::string ScalarText(double value, uint32_t bytes) {
  if (!std::isfinite(value)) return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
  std::string text = Shortest(value, bytes, value != 0 && (std::abs(value) < 1e-4 || std::abs(value) >= 1e16), INT_MAX);
  if (const size_t bare = text.find(".e"); bare != std::string::npos) text.erase(bare, 1);
  return text.ends_with('.') ? text + "0" : text;
}

Words WordsOf(const DType& dtype, std::span<const long double> values, bool is_scalar) {
  Words words;
  if (dtype.kind == dtypes::kBool || dtype.kind == dtypes::kSigned || dtype.kind == dtypes::kUnsigned) {
    for (const long double value : values) {
      words.push_back(dtype.kind != dtypes::kBool ? fmt::format("{:.0f}", value)
                      : value == 0                ? "False"
                      : is_scalar                 ? "True"
                                                  : " True");
    }
    AlignRight(words);
    return words;
  }
  const bool is_complex = dtype.kind == dtypes::kComplex;
  const uint32_t bytes = is_complex || dtype == dtypes::kF16 || dtype == dtypes::kF64 ? dtype.word_bytes() : 4;
  std::array<std::vector<double>, 2> parts;
  for (size_t i = 0; i < values.size(); ++i) parts[is_complex ? i % 2 : 0].push_back(static_cast<double>(values[i]));
  if (is_scalar && !is_complex) return {ScalarText(parts[0][0], bytes)};
  words = FloatWords(parts[0], bytes, false);
  Words imaginary = FloatWords(parts[1], bytes, true);
  for (size_t i = 0; i < imaginary.size(); ++i)
    words[i] += imaginary[i].insert(imaginary[i].find_last_not_of(' ') + 1, "j");
  return words;
}

// Arranges formatted values in nested brackets, and wraps the lines.
class Nesting {
 public:
  Nesting(const Shape& shape, Words words) : shape_(shape), printed_(PrintedIndexes(shape)), words_(std::move(words)) {}

  // Formats the next sub-array along `axis`, with its brackets. The opening bracket is assumed to be in column `axis`.
  std::string Text(size_t axis) {
    const bool is_innermost = axis + 1 == shape_.size();
    const std::string indent(axis + 1, ' ');
    std::string text = "[";
    size_t column = indent.size();
    const auto add = [&](const std::string& item) {
      if (text.size() > 1 && (!is_innermost || column + 1 + item.size() > kLineWidth - shape_.size())) {
        text.erase(text.find_last_not_of(' ') + 1);
        text.append(std::max<size_t>(shape_.size() - axis - 1, 1), '\n').append(indent);
        column = indent.size();
      } else if (text.size() > 1) {
        text += ' ';
        ++column;
      }
      text += item;
      column += item.size();
    };
    for (size_t i = 0; i < printed_[axis].size(); ++i) {
      if (i > 0 && printed_[axis][i] != printed_[axis][i - 1] + 1) add("...");
      add(is_innermost ? words_[next_++] : Text(axis + 1));
    }
    return text + "]";
  }

 private:
  const Shape& shape_;
  std::vector<Shape> printed_;
  Words words_;
  size_t next_ = 0;
};

}  // namespace

std::vector<Shape> PrintedIndexes(const Shape& shape) {
  const uint64_t count = Product(shape).value();
  std::vector<Shape> printed;
  for (const uint64_t size : shape) {
    const bool is_cut = count > kMaxPrintedWhole && size > 2 * kEdgeItems;
    Shape& indexes = printed.emplace_back(count == 0 ? 0 : is_cut ? 2 * kEdgeItems : size);
    std::iota(indexes.begin(), indexes.end(), 0);
    if (is_cut) std::iota(indexes.begin() + kEdgeItems, indexes.end(), size - kEdgeItems);
  }
  return printed;
}

std::string ArrayText(const Shape& shape, const DType& dtype, std::span<const long double> values) {
  if (values.empty()) return "[]";
  Words words = WordsOf(dtype, values, shape.empty());
  return shape.empty() ? words[0] : Nesting(shape, std::move(words)).Text(0);
}

}  // namespace tensormount
