#include "ops/convert.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "process/log.h"

namespace tensormount {
namespace {

struct ConvertArguments {
  SourceArgument source;
  DestinationArgument destination;
  ConvertOptions options;
  bool json = false;
};

void WarnOfLosses(const Converted& converted, const ConvertOptions& options) {
  if (const auto& keys = converted.metadata_left_out; !keys.empty()) {
    LogWarning(fmt::format("{} cannot hold {}: {}", options.writer->name, Counted(keys.size(), "metadata key"),
                           ListedInQuotes(keys)));
  }
  if (const auto& names = converted.overflowed; !names.empty()) {
    LogError(fmt::format("values too large for {} became infinite in {}: {}", options.dtype->name,
                         Counted(names.size(), "tensor"), ListedInQuotes(names)));
  }
  if (const auto& names = converted.tensors_left_out; !names.empty()) {
    LogError(fmt::format("the result lacks {}: {}", Counted(names.size(), "tensor"), ListedInQuotes(names)));
  }
}

ExitStatus RunConvert(const ConvertArguments& arguments) {
  const std::string_view format = arguments.options.writer->name;
  const auto& [path, force] = arguments.destination;
  const Session session(arguments.source, Purpose::kCopy);
  RequireWritable(arguments.options);  // Check before opening the source, which can be slow.
  const OpenedPtr opened = session.Open();
  const Destination destination{path, force, opened->provenance().attributes};
  Converted converted;
  session.RunJob("converting", [&](Job& job) {
    converted = ConvertModel(*opened, arguments.options, destination, session.runtime(), job);
  });
  WarnOfSkipped(*opened);
  WarnOfLosses(converted, arguments.options);
  Print(arguments.json
            ? Indented({{"destination", path},
                        {"format", format},
                        {"tensors", converted.tensors},
                        {"metadata_left_out", converted.metadata_left_out},
                        {"tensors_left_out", converted.tensors_left_out},
                        {"overflowed", converted.overflowed}})
            : fmt::format("{}: wrote {} as {}\n", Printable(path), Counted(converted.tensors, "tensor"), format));
  return converted.tensors_left_out.empty() && converted.overflowed.empty() ? kSuccess : kCheckFailed;
}

}  // namespace

Action DeclareConvert(CLI::App& command) {
  const auto arguments = std::make_shared<ConvertArguments>();
  ConvertOptions& options = arguments->options;
  AddSource(command, arguments->source);
  AddJson(command, arguments->json);
  AddDestination(command, arguments->destination);
  std::map<std::string, const Writer*> writers;
  for (const Writer* writer : kWriters) writers.emplace(writer->name, writer);
  AddChoice(command, "--to", options.writer, writers, "The format, unless DEST ends in .safetensors or .gguf");
  AddSize(command, "--shard-size", options.shard_size, "Write a folder of shards of about this size");
  AddChoice(command, "--dtype", options.dtype,
            {{"f32", &dtypes::kF32}, {"f16", &dtypes::kF16}, {"bf16", &dtypes::kBF16}},
            "Round or dequantise the weights to this type");
  AddChoice(command, "--compression", options.compression,
            {{"none", Compression::kNone}, {"deflate", Compression::kDeflate}, {"zstd", Compression::kZstd}},
            "Compress a ModelContainer's sections, or the whole file for any other format");
  command.add_flag("--keep-going", options.keep_going,
                   "Write the rest even if some weights cannot be read, or overflow --dtype");
  return [arguments] {
    const Writer*& writer = arguments->options.writer;
    if (writer == nullptr) writer = WriterFor(arguments->destination.path);
    if (writer == nullptr) throw Error(kUsage, arguments->destination.path, "its name implies no format", "give --to");
    return RunConvert(*arguments);
  };
}

}  // namespace tensormount
