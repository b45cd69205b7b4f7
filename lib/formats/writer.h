#pragma once

// The interface that each output format implements, and the list of writers.

#include <array>
#include <optional>
#include <span>
#include <string>

#include "model/model.h"
#include "output/staged_output.h"
#include "source/stream.h"

namespace tensormount {

enum class Compression { kNone, kDeflate, kZstd };

// Where and how a writer writes.
struct Output {
  // Writes the destination as one file, compressed with gzip or zstd if `compression` says so.
  void WriteSingleFile(const Source& content) const;
  // These create one file of a shard set, inside the destination folder.
  StagedOutput::NewFile CreateInSet(const std::string& name) const;
  void WriteInSet(const std::string& name, const Source& content) const;

  const StagedOutput& staged;
  Job& job;
  std::optional<uint64_t> shard_size;
  Compression compression = Compression::kNone;
};

struct Writer {
  enum class Sets { kNever, kOnRequest, kAlways };

  std::string_view name;
  std::string_view extension;  // The file extension that selects this format, or empty if there is none.
  Sets sets;
  bool compresses_sets;
  // Why the format cannot hold the tensor exactly, or an empty string if it can.
  std::string (*why_unsupported)(const Tensor&);
  bool (*holds)(const MetadataEntry&);
  // Writes the model. The caller must ensure that the names in the model are unique. The caller must also remove any
  // tensor that `why_unsupported` rejects, and any metadata entry that `holds` rejects.
  void (*write)(const Model&, const Output&);
  // Globs for the file names of a sharded model in this format. Together they must match every file that the writer
  // creates. Writing a new model to a folder replaces all the existing files that match.
  std::array<const char*, 3> set_files{};
  // Returns warnings about content that the format can hold but that its usual loaders reject.
  std::vector<std::string> (*cautions)(const Model&) = nullptr;
};

extern const Writer kSafetensorsWriter, kMarianWriter, kSbgli1Writer, kContainerWriter, kGgufWriter;
inline constexpr std::array kWriters = {&kSafetensorsWriter, &kMarianWriter, &kSbgli1Writer, &kContainerWriter,
                                        &kGgufWriter};

// Splits `tensors` into consecutive groups of at most `limit` bytes. A larger tensor gets a group of its own.
std::vector<std::span<const Tensor>> GroupBySize(std::span<const Tensor> tensors, uint64_t limit);

// The `why_unsupported` text for a dtype that a format lacks.
std::string NoSuchType(const Tensor& tensor);

}  // namespace tensormount
