#pragma once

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
  // The destination as one file, wrapped in gzip or zstd if `compression` says so.
  void WriteSingleFile(const Source& content) const;
  // One file of a set, in the folder at the destination.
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
  std::string_view extension;  // Of a destination that implies this format, if any does.
  Sets sets;
  bool compresses_sets;
  // Why the format cannot hold the tensor exactly, or nothing.
  std::string (*objection)(const Tensor&);
  bool (*holds)(const MetadataEntry&);
  // Gets unique names, and only what the two above let through.
  void (*write)(const Model&, const Output&);
  // Globs for every name that one of its sets can have. A new set replaces all of an earlier one.
  std::array<const char*, 3> set_files{};
  // What its own loaders will not accept, although the format can hold it.
  std::vector<std::string> (*cautions)(const Model&) = nullptr;
};

extern const Writer kSafetensorsWriter, kMarianWriter, kSbgli1Writer, kContainerWriter, kGgufWriter;
inline constexpr std::array kWriters = {&kSafetensorsWriter, &kMarianWriter, &kSbgli1Writer, &kContainerWriter,
                                        &kGgufWriter};

// Runs of whole tensors that hold at most `limit` bytes each. A larger tensor is a run of its own.
std::vector<std::span<const Tensor>> GroupBySize(std::span<const Tensor> tensors, uint64_t limit);

// The objection to a type that a format lacks.
std::string NoSuchType(const Tensor& tensor);

}  // namespace tensormount
