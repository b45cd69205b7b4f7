#include <fmt/ranges.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "open/choose.h"
#include "ops/compare_originals.h"
#include "ops/verify_source.h"
#include "process/log.h"
#include "remote/url.h"

namespace tensormount {
namespace {

struct VerifyArguments {
  SourceArgument source;
  std::string against;
  std::vector<std::string> excluded;
  bool json = false;
};

struct VerifyReport : Verification {
  Comparison comparison;

  std::vector<Damage> AllDamage() const {
    std::vector<Damage> all;
    for (const VerifiedModel& model : models) all.insert(all.end(), model.damage.begin(), model.damage.end());
    all.insert(all.end(), comparison.differences.begin(), comparison.differences.end());
    return all;
  }
};

VerifyReport VerifyAndCompare(const VerifyArguments& arguments, Session& session, Job& job) {
  const OpenOptions& open = session.settings().open;
  Place place = LocateWhole(arguments.source.text, open, session.runtime());
  if (arguments.against.empty()) return {VerifyPlace(place, open, session.runtime(), job)};

  if (!place.pack && place.file.empty()) {  // If SOURCE is a folder with one pack, use that pack.
    const FolderPtr folder = EnterSnapshot(place.folder);
    const ChosenModel chosen = ChooseModel(folder, session.runtime());
    place.folder = folder->Subfolder(chosen.subfolder);
    place.file = chosen.file.value_or("");
    EnterPack(place, open, session.runtime());
  }
  if (!place.pack)
    throw Error(kUsage, "--against", "it compares a pack with its originals", "use `diff` for two models");
  RuntimeOptions options = session.runtime().options;
  options.files.audit = true;
  Comparison comparison = CompareWithOriginals(place, arguments.against, {.bases = open.bases},
                                               ExcludeGlobs(arguments.excluded), *Runtime::Start(options), job);
  return {VerifyPlace(place, open, session.runtime(), job), std::move(comparison)};
}

std::string Describe(const Damage& damage) {
  std::vector<std::string> names;
  for (const std::string& file : damage.files) names.push_back("file " + Quoted(file));
  for (const std::string& tensor : damage.tensors) names.push_back("tensor " + Quoted(tensor));
  return names.empty() ? damage.message : fmt::format("{} (it affects {})", damage.message, fmt::join(names, ", "));
}

// Returns the summary line for an undamaged model. It says "passed" only if every tensor had a checksum.
std::string Verdict(const VerifiedModel& model) {
  if (model.has_only_files) return Printable(model.name) + ": its files passed every check\n";
  const std::string read =
      fmt::format("{}: {} ({})", Printable(model.name), Counted(model.tensors, "tensor"), HumanSize(model.bytes));
  const std::string rest =
      model.skipped.empty() ? "" : fmt::format("; {} skipped", Counted(model.skipped.size(), "item"));
  if (model.tensors == 0)
    return fmt::format("{}: it has no tensors that can be read, so none was checked{}\n", Printable(model.name), rest);
  if (model.without_checksum == 0) return fmt::format("{} passed every check{}\n", read, rest);
  if (model.without_checksum < model.tensors) {
    return fmt::format("{} read without error, but {} have no checksum{}\n", read, model.without_checksum, rest);
  }
  return fmt::format("{} read without error, but they have no checksums: only the structure was checked{}\n", read,
                     rest);
}

void PrintAsText(const VerifyReport& report, const VerifyArguments& arguments) {
  for (const VerifiedModel& model : report.models) {
    Print(Verdict(model));
    for (const PublishedFile& one : model.published) {
      Print(Printable(fmt::format("{} has the {} in {}", Path(one.file.name).filename().native(), one.hash.algorithm(),
                                  one.hash.place)) +
            "\n");
    }
    for (const std::string& base : model.bases) Print("it cannot be read without " + Printable(base) + "\n");
  }
  if (!report.other_files.empty()) {
    Print(Printable("not checked, because they are not part of a readable model: " + Listed(report.other_files)) +
          "\n");
  }
  if (arguments.against.empty()) return;
  const std::vector<std::string>& left_out = report.comparison.left_out;
  Print(Printable(fmt::format("{}: every file is in the pack, byte for byte{}", remote::Redacted(arguments.against),
                              left_out.empty() ? "" : ", except " + Listed(left_out))) +
        "\n");
}

bool IsRepairable(const std::vector<Damage>& found) {
  return !found.empty() && std::ranges::all_of(found, &Damage::is_repairable);
}

void SayIfRepairable(const VerifyReport& report, const std::vector<Damage>& found) {
  if (IsRepairable(found)) return LogNote("all of this damage can be repaired");
  if (std::ranges::any_of(found, &Damage::is_repairable)) return LogNote("some of this damage cannot be repaired");
  for (const VerifiedModel& model : report.models) {
    if (model.damage.empty() || !model.parity) continue;
    LogNote(Printable(model.name) + ": this damage cannot be repaired, because " +
            (*model.parity == 0 ? "the pack has no parity" : "the pack's parity does not cover it") +
            (model.bases.empty()
                 ? ""
                 : "; if the damage is in a base, name the folder of an intact copy with -o bases=DIR"));
  }
}

Json AsJson(const VerifyReport& report, const std::vector<Damage>& found) {
  const auto total = [&](auto VerifiedModel::*field) {
    uint64_t sum = 0;
    for (const VerifiedModel& model : report.models) sum += model.*field;
    return sum;
  };
  Json json = {{"ok", found.empty()},
               {"repairable", IsRepairable(found)},
               {"tensors", total(&VerifiedModel::tensors)},
               {"bytes", total(&VerifiedModel::bytes)},
               {"unchecked_tensors", total(&VerifiedModel::without_checksum)},
               {"damage", Json::array()},
               {"models", Json::array()},
               {"bases", Json::array()},
               {"published_hashes", Json::array()},
               {"skipped", Json::array()},
               {"unchecked_files", report.other_files}};
  for (const Damage& damage : found) {
    json["damage"].push_back({{"message", damage.message},
                              {"tensors", damage.tensors},
                              {"files", damage.files},
                              {"repairable", damage.is_repairable}});
  }
  for (const VerifiedModel& model : report.models) {
    json["models"].push_back(model.name);
    for (const std::string& base : model.bases) json["bases"].push_back(base);
    for (const PublishedFile& one : model.published) {
      json["published_hashes"].push_back({{"file", one.file.name},
                                          {"algorithm", one.hash.algorithm()},
                                          {"hash", one.hash.hex},
                                          {"found_in", one.hash.place},
                                          {"matches", one.matches}});
    }
    for (const Skipped& one : model.skipped) json["skipped"].push_back({{"name", one.name}, {"reason", one.reason}});
  }
  for (const std::string& file : report.comparison.left_out) json["unchecked_files"].push_back(file);
  return json;
}

// Returns the worst exit status of all the models. A model that failed to open has the status that `verify` would
// return for that model alone.
ExitStatus WorstStatus(const VerifyReport& report, bool has_damage) {
  ExitStatus status = has_damage ? kCheckFailed : kSuccess;
  for (const VerifiedModel& model : report.models) {
    try {
      if (model.failure_to_open) std::rethrow_exception(model.failure_to_open);
    } catch (const std::exception& failure) {
      status = std::max(status, StatusOf(failure));
    }
  }
  return status;
}

ExitStatus RunVerify(const VerifyArguments& arguments) {
  Session session(arguments.source, Purpose::kCheck);
  session.RequireNoCollection();
  VerifyReport report;
  session.RunJob("verifying", [&](Job& job) { report = VerifyAndCompare(arguments, session, job); });
  const std::vector<Damage> found = report.AllDamage();
  for (const Damage& damage : found) LogError(Describe(damage));
  SayIfRepairable(report, found);
  for (const VerifiedModel& model : report.models) {
    if (model.damage.empty()) WarnOfSkipped(model.name, model.skipped);
  }
  if (arguments.json) {
    Print(Indented(AsJson(report, found)));
  } else if (found.empty()) {
    PrintAsText(report, arguments);
  }
  return WorstStatus(report, !found.empty());
}

}  // namespace

Action DeclareVerify(CLI::App& command) {
  const auto arguments = std::make_shared<VerifyArguments>();
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  command.add_option("--against", arguments->against, "Also compare a pack with what it was made from")
      ->type_name("FOLDER")
      ->check(NotEmpty());
  AddExclude(command, arguments->excluded)->needs("--against");
  return [arguments] { return RunVerify(*arguments); };
}

}  // namespace tensormount
