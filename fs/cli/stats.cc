#include "ops/stats.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "process/log.h"

namespace tensormount {
namespace {

// Returns the value to sort a tensor by. The tensor with the largest value is listed first.
using SortKey = double (*)(const TensorStats&);

struct StatsArguments {
  SourceArgument source;
  std::string glob = "*";
  SortKey sort_key = nullptr;  // Null sorts by name.
  bool only_nonfinite = false;
  bool check = false;
  bool json = false;
};

struct Tally {
  size_t clean = 0;
  size_t with_nan = 0;
  size_t with_infinity = 0;  // Tensors that have an infinity but no NaN.
  std::vector<std::string> unchecked;
  bool may_hide_nan = false;  // True if any unchecked tensor may hold floats, and so may contain a NaN.
};

// Returns the minimum, maximum, mean and standard deviation, which are all NaN if the tensor has no finite value.
std::array<double, 4> Moments(const TensorStats& stats) {
  if (stats.finite == 0) return {NAN, NAN, NAN, NAN};
  return {stats.min, stats.max, static_cast<double>(stats.mean), stats.deviation()};
}

double ZeroShare(const TensorStats& stats) {
  return static_cast<double>(stats.zeros) / static_cast<double>(std::max<uint64_t>(stats.count(), 1));
}

double LargestMagnitude(const TensorStats& stats) { return std::max(std::abs(stats.min), std::abs(stats.max)); }
double Deviation(const TensorStats& stats) { return stats.deviation(); }

// Tensors that have no finite value, or could not be decoded, come last.
void SortBy(SortKey key, std::vector<TensorStats>& all) {
  std::ranges::stable_sort(all, std::greater(), [key](const TensorStats& stats) {
    const double value = stats.finite > 0 ? key(stats) : NAN;
    return std::isnan(value) ? -1 : value;
  });
}

Json AsJson(const TensorStats& stats) {
  Json json = {{"name", stats.tensor->name}, {"dtype", stats.tensor->dtype->name}, {"shape", stats.tensor->shape}};
  if (!stats.unchecked.empty()) {
    json["unchecked"] = stats.unchecked;
    return json;
  }
  const auto [min, max, mean, deviation] = Moments(stats);
  json.update({{"min", min},
               {"max", max},
               {"mean", mean},
               {"std", deviation},
               {"zero_share", ZeroShare(stats)},
               {"nan", stats.nans},
               {"inf", stats.infinities},
               {"first_nonfinite", stats.first_nonfinite ? Json(stats.FirstNonfiniteIndex()) : Json()},
               {"histogram", stats.histogram}});
  return json;
}

// Draws the histogram as one line of bars. Any count above zero gets a visible bar, so that outliers show.
std::string HistogramBars(std::span<const uint64_t> histogram) {
  constexpr std::array kBars = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const uint64_t tallest = std::max<uint64_t>(std::ranges::max(histogram), 1);
  std::string drawing;
  for (const uint64_t count : histogram) drawing += kBars.at(DivideUp(count * (kBars.size() - 1), tallest));
  return drawing;
}

void PrintTable(const std::vector<TensorStats>& all) {
  using enum TextTable::Align;
  const bool has_findings = std::ranges::any_of(
      all, [](const TensorStats& stats) { return stats.first_nonfinite || !stats.unchecked.empty(); });
  TextTable table({{"NAME"},
                   {"MIN", kRight},
                   {"MAX", kRight},
                   {"MEAN", kRight},
                   {"STD", kRight},
                   {"ZEROS", kRight},
                   {"NAN", kRight, has_findings},
                   {"INF", kRight, has_findings},
                   {"HISTOGRAM", kLeft, has_findings}});
  for (const TensorStats& stats : all) {
    std::vector<std::string> cells = {stats.tensor->name};
    for (const double number : Moments(stats)) {
      cells.push_back(std::isnan(number) ? "-" : fmt::format("{:.{}g}", number, table.is_for_terminal() ? 3 : 9));
    }
    if (stats.unchecked.empty()) {
      cells.insert(
          cells.end(),
          {fmt::format("{:.1f}%", 100 * ZeroShare(stats)), std::to_string(stats.nans), std::to_string(stats.infinities),
           stats.first_nonfinite     ? fmt::format("first at [{}]", fmt::join(stats.FirstNonfiniteIndex(), ","))
           : table.is_for_terminal() ? HistogramBars(stats.histogram)
                                     : "-"});
    } else {
      cells.insert(cells.end(), {"-", "-", "-", "unchecked"});
    }
    table.Add(cells, stats.first_nonfinite.has_value());
  }
  table.Print();
}

ExitStatus RunStats(const StatsArguments& arguments) {
  const Session session(arguments.source, Purpose::kRead);
  const OpenedPtr opened = session.OpenTensors();
  const Model& model = opened->model(arguments.check ? Need::kNothingLost : Need::kWhateverIsThere);
  const std::vector<uint32_t> selection = SelectTensors(model, arguments.glob);
  const bool with_histograms = arguments.json || (TerminalWidth(STDOUT_FILENO) > 0 && !arguments.only_nonfinite);
  std::vector<TensorStats> all;
  session.RunJob("reading",
                 [&](Job& job) { all = ComputeStats(model, selection, with_histograms, session.runtime(), job); });

  Tally tally;
  for (const TensorStats& stats : all) {
    if (stats.unchecked.empty()) {
      tally.with_nan += stats.nans > 0 ? 1 : 0;
      tally.with_infinity += stats.nans == 0 && stats.infinities > 0 ? 1 : 0;
      tally.clean += stats.nans == 0 && stats.infinities == 0 ? 1 : 0;
    } else {
      tally.unchecked.push_back(stats.tensor->name);
      tally.may_hide_nan |=
          stats.tensor->dtype->kind != dtypes::kSigned && stats.tensor->dtype->kind != dtypes::kUnsigned;
    }
  }
  for (const Skipped& one : model.skipped) {
    if (!Violates(one, Need::kEveryTensor) || !MatchesGlob(arguments.glob, one.name)) continue;
    tally.unchecked.push_back(one.name);
    tally.may_hide_nan |= Violates(one, Need::kEveryWeight);
  }
  if (!tally.unchecked.empty()) LogWarning("not checked: " + ListedInQuotes(tally.unchecked));
  const std::string codes = WarnIfQuantised(*opened, session.runtime(), "these figures are of");
  if (arguments.only_nonfinite) std::erase_if(all, [](const TensorStats& stats) { return !stats.first_nonfinite; });
  if (arguments.sort_key != nullptr) SortBy(arguments.sort_key, all);

  if (arguments.json) {
    Json json = {{"clean", tally.clean},
                 {"with_nan", tally.with_nan},
                 {"with_inf_only", tally.with_infinity},
                 {"unchecked", tally.unchecked.size()},
                 {"tensors", Json::array()}};
    if (!codes.empty()) json["codes_of"] = codes;
    for (const TensorStats& stats : all) json["tensors"].push_back(AsJson(stats));
    Print(Indented(json));
  } else {
    PrintTable(all);
    LogNote(fmt::format("{} clean, {} with NaN, {} with infinities only, {} unchecked", Counted(tally.clean, "tensor"),
                        tally.with_nan, tally.with_infinity, tally.unchecked.size()));
  }
  return arguments.check && (tally.with_nan > 0 || tally.may_hide_nan) ? kCheckFailed : kSuccess;
}

}  // namespace

Action DeclareStats(CLI::App& command) {
  const auto arguments = std::make_shared<StatsArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  AddGlob(command, arguments->glob);
  AddChoice<SortKey>(command, "--sort", arguments->sort_key,
                     {{"name", nullptr}, {"magnitude", LargestMagnitude}, {"std", Deviation}, {"zeros", ZeroShare}},
                     "List the tensors with the largest such figure first");
  command.add_flag("--nonfinite", arguments->only_nonfinite, "List only tensors with a NaN or an infinity");
  command.add_flag("--check", arguments->check, "Exit with 1 if there is a NaN, or a weight that cannot be checked");
  return [arguments] { return RunStats(*arguments); };
}

}  // namespace tensormount
