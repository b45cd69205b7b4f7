// One libFuzzer target for each parser, chosen by --target=NAME. Each repairs the checksums in its way.
#include <fmt/core.h>

#include <map>
#include <numeric>

#include "derive/dequantize/dequantize.h"
#include "formats/formats.h"
#include "formats/ollama.h"
#include "formats/protobuf.h"
#include "formats/read_model.h"
#include "fuzz/exercise.h"
#include "open/open.h"
#include "options/settings.h"
#include "pack/codec/difference.h"
#include "pack/pack.h"
#include "remote/aws_profile.h"
#include "remote/hub_address.h"
#include "remote/listings.h"
#include "source/compose.h"
#include "source/listed_folder.h"
#include "source/wrapper.h"

namespace tensormount::fuzz {
namespace {

using namespace std::string_literals;
using Files = std::map<std::string, SourcePtr>;

FolderPtr FolderOf(const Files& files) {
  const auto folder = std::make_shared<ListedFolder>("fuzz");
  for (const auto& [name, file] : files) folder->AddFile(name, file->size(), [file = file] { return file; });
  return folder;
}

void Read(const Format& format, std::string bytes, Files siblings, Runtime& runtime) {
  const SourcePtr file = siblings["m"] = Literal(std::move(bytes), "m");
  if (IsWrapped(file) || Identify(Probe(file)) != &format) return;
  Exercise(ReadModel({FolderOf(siblings), "m", file, runtime}), runtime);
}

template <const Format& kFormat>
void ReadAlone(std::string bytes, Runtime& runtime) {
  Read(kFormat, std::move(bytes), {}, runtime);
}

void ReadOnnx(std::string bytes, Runtime& runtime) {
  Read(kOnnx, std::move(bytes), {{"sub/data", Literal("abcd")}}, runtime);
}

void ReadShardIndex(std::string bytes, Runtime& runtime) {
  const std::string header = R"({"layer.0.weight":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  std::string shard;
  Append<uint64_t>(shard, header.size());
  Files shards;
  for (const int number : {1, 2, 3}) {
    shards[fmt::format("model-{:05}-of-00003.safetensors", number)] = Literal(shard + header + "x");
  }
  Read(kShardIndex, std::move(bytes), shards, runtime);
}

// The input is the tree's pickle in the legacy layout. What follows it there is supplied if the input ends first.
void ReadPickle(std::string bytes, Runtime& runtime) {
  std::string file = "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.N.N." + std::move(bytes) + "(V0\nl.";
  Append<uint64_t>(file, 12);
  Read(kLegacyPyTorch, file + std::string(200, '\1'), {}, runtime);
}

void ReadSbgli1(std::string bytes, Runtime& runtime) {
  constexpr size_t kHeader = 128;
  constexpr size_t kShardRecord = 44;
  if (bytes.size() < kHeader + sizeof(Digest)) return;
  const size_t end = bytes.size() - sizeof(Digest);
  StoreAt<Digest>(&bytes[end], Sha256::Of(AsBytes(bytes).subspan(kHeader, end - kHeader)));
  Files shards;
  for (size_t back = 1; back <= 2; ++back) {
    const uint64_t size = Load<uint64_t>(&bytes[end - back * kShardRecord + sizeof(uint32_t)]) % kMiB;
    shards[fmt::format("shard_{}", back)] = Zeros(size);
  }
  Read(kSbgli1, std::move(bytes), shards, runtime);
}

SourcePtr WithRightHash(std::string bytes) {
  if (bytes.size() < sizeof(pack::Header)) return Zeros(0);
  auto header = Load<pack::Header>(bytes.data());
  header.sha256 = Sha256::Of(AsBytes(std::string_view(bytes).substr(sizeof header, header.manifest_size)));
  StoreAt<pack::Header>(bytes.data(), header);
  return Literal(std::move(bytes));
}

// A second pack may follow the first, to be its base.
template <uint32_t kVersion>
void ReadPack(std::string bytes, Runtime& runtime) {
  if (bytes.size() < sizeof(pack::Header) || Load<pack::Header>(bytes.data()).version != kVersion) return;
  const size_t second = std::min(bytes.find("NEXTPACK"), bytes.size());
  const FolderPtr folder = FolderOf({{"m", WithRightHash(bytes.substr(0, second))},
                                     {"base.tmpack", WithRightHash(bytes.substr(std::min(second + 8, bytes.size())))}});
  Exercise(Model{.other_members = pack::OpenPack(folder, "m", {.salvage = true}, runtime).files}, runtime);
}

// The first byte says how long the reference is, which comes next. The stored bytes are the rest.
// NOLINTNEXTLINE(performance-unnecessary-value-param): every target has this type
void ReadDifference(std::string bytes, Runtime&) {
  const size_t size = bytes.empty() ? 0 : 8 * (1 + AsBytes(bytes)[0]);
  if (bytes.size() <= size) return;
  const ByteSpan reference = AsBytes(bytes).subspan(1, size);
  const std::optional<Bytes> decoded =
      pack::DecodeDifference(CopyOf(AsBytes(bytes).subspan(1 + size)).span(), reference);
  if (!decoded) return;
  for (const DType* dtype : {&dtypes::kF8E4M3, &dtypes::kBF16, &dtypes::kF32, &dtypes::kF64, &dtypes::kI32}) {
    const Bytes again = pack::EncodeDifference(decoded->span(), reference, dtype,
                                               bytes.size() % 2 == 0 ? pack::Goal::kFast : pack::Goal::kSmallest);
    if (pack::DecodeDifference(again.span(), reference).value_or(Bytes()).text() != decoded->text()) std::abort();
  }
}

// With no check before or after. Three bytes give the coding, the planes and their rotation, and four the size.
// NOLINTNEXTLINE(performance-unnecessary-value-param): every target has this type
void ReadChunk(std::string bytes, Runtime&) {
  constexpr size_t kHead = 7;
  if (bytes.size() < kHead) return;
  const pack::Encoding encoding{static_cast<pack::Coding>(bytes[0]), {AsBytes(bytes)[1], bytes[2] != 0}};
  const size_t size = 1 + (Load<uint32_t>(&bytes[3]) - 1) % (128 * kKiB);
  const std::vector<uint8_t> stored(bytes.begin() + kHead, bytes.end());  // Exactly sized, so that an overrun shows.
  std::vector<uint8_t> out(size);
  const std::optional<Bytes> decoded = pack::Decode(Bytes({std::shared_ptr<void>(), stored.data()}, stored.size()),
                                                    encoding, size, std::nullopt, out.data());
  if (!decoded) return;
  for (const DType* dtype : {&dtypes::kF8E4M3, &dtypes::kBF16, &dtypes::kF32}) {
    const pack::Encoded again = pack::Encode(*decoded, dtype, pack::Goal::kFast);
    if (pack::Decode(again.stored, again.encoding, size, FastHash(decoded->span())).value_or(Bytes()).text() !=
        decoded->text())
      std::abort();
  }
}

// The first 8 bytes choose the types, the size and the order of rows. The rest serves as the stored bytes, and,
// repeated, as the source and as elements to predict.
// NOLINTNEXTLINE(performance-unnecessary-value-param): every target has this type
void ReadPredicted(std::string bytes, Runtime&) {
  constexpr size_t kHead = 8;
  if (bytes.size() <= kHead) return;
  const ByteSpan head = AsBytes(bytes);
  const ByteSpan rest = head.subspan(kHead);
  const auto repeated = [&](uint32_t first, Extent extent) {
    std::string text;
    for (uint64_t at = extent.offset; at < extent.end(); ++at) text += AsText(rest)[(first + at) % rest.size()];
    return Bytes(text);
  };
  const auto type = static_cast<pack::ElementType>(1 + head[0] % 16);
  const uint8_t lead = head[1] % 4;
  const size_t size = lead + 1 + Load<uint16_t>(&head[2]) % 4096;
  pack::Part part{.skip = head[4] % 2U, .type = static_cast<pack::ElementType>(head[5] % 17)};
  part.count = pack::TraitsOf(type).ElementsIn(size - lead);
  part.order = {pack::TraitsOf(part.type).block_elements * (1 + head[6] % 3), static_cast<uint16_t>(1 + head[7] % 4),
                static_cast<uint16_t>(1 + head[7] / 64)};
  const pack::Prediction prediction{type, lead, {&part, 1}};
  if (!prediction.IsValidFor(size)) return;
  pack::DecodePredicted(CopyOf(rest).span(), size, prediction, repeated);

  const Bytes elements = repeated(1, {0, size});
  std::string stored(pack::EncodePredicted(elements.span(), prediction, repeated, {}).text());
  if (pack::DecodePredicted(AsBytes(stored), size, prediction, repeated).value_or(Bytes()).text() != elements.text())
    std::abort();
  stored[rest.back() % stored.size()] = AsText(rest).front();
  pack::DecodePredicted(CopyOf(AsBytes(stored)).span(), size, prediction, repeated);
}

void ReadWrapped(std::string bytes, Runtime& runtime) {
  const SourcePtr file = Literal(std::move(bytes));
  const Bytes start = PeekUnwrapped(file, 100);
  const SourcePtr unwrapped = Unwrap(file, runtime);
  if (unwrapped->Head(100).text() != start.text()) std::abort();
  Exercise(*unwrapped);
}

// A zip of the folder's files.
template <const CheckpointFormat& kFormat>
void ReadCheckpoint(std::string bytes, Runtime& runtime) {
  const SourcePtr zip = Literal(std::move(bytes));
  Files files;
  for (ZipMember member : ListZip(zip)) {
    member.crc.reset();
    if (member.size < kMiB)
      files[member.name] = Literal(LocatedMember(zip, member).Open(runtime)->Head(kMiB), member.name);
  }
  const std::optional<Checkpoint> checkpoint = Checkpoint::In(FolderOf(files));
  if (checkpoint && checkpoint->format == &kFormat) Exercise(checkpoint->Read(runtime), runtime);
}

// The input is a database's manifest and then its one data file. Unlike in a zip, both may change in length.
void ReadOcdbt(std::string bytes, Runtime& runtime) {
  constexpr size_t kSizeOffset = 4;
  const size_t second = bytes.find("NEXTFILE");
  if (second == std::string::npos || second < kSizeOffset + sizeof(uint64_t)) return;
  StoreAt<uint64_t>(&bytes[kSizeOffset], second);
  const std::string tree = R"({"tree_metadata":{"w":{"key_metadata":[{"key":"w"}],)"
                           R"("value_metadata":{"value_type":"jax.Array","skip_deserialize":false}}}})";
  const FolderPtr folder = FolderOf({{"_METADATA", Literal(tree)},
                                     {"manifest.ocdbt", Literal(bytes.substr(0, second))},
                                     {"ocdbt.process_0/d/0", Literal(bytes.substr(second + 8))}});
  Exercise(Checkpoint::In(folder).value().Read(runtime), runtime);
}

void ReadDcpRecords(std::string bytes, Runtime& runtime) {
  const SourcePtr file = Literal(std::move(bytes), "m.distcp");
  if (!IsWrapped(file)) Exercise(ReadModel({FolderOf({}), "m.distcp", file, runtime}), runtime);
}

// Through the choice of a model, so a zip of a checkpoint's files reaches its readers too.
template <const Format& kFormat>
void ReadInArchive(std::string bytes, Runtime& runtime) {
  const SourcePtr file = Literal(std::move(bytes), "m");
  if (IsWrapped(file) || Identify(Probe(file)) != &kFormat) return;
  Exercise(OpenModel(Place{FolderOf({{"m", file}}), "m"}, {}, runtime)->model(Need::kWhateverIsThere), runtime);
}

// Each 512 bytes that look like a header get the right sum.
template <void (*kRead)(std::string, Runtime&)>
void WithRightSums(std::string bytes, Runtime& runtime) {
  for (size_t at = 0; at + 512 <= bytes.size(); at += 512) {
    if (bytes.compare(at + 257, 5, "ustar") != 0) continue;
    bytes.replace(at + 148, 8, 8, ' ');
    bytes.replace(at + 148, 6,
                  fmt::format("{:06o}", std::accumulate(&AsBytes(bytes)[at], &AsBytes(bytes)[at] + 512, 0)));
  }
  kRead(std::move(bytes), runtime);
}

// Its one block of entries ends where the block that lists it begins.
void ReadTensorBundle(std::string bytes, Runtime& runtime) {
  constexpr size_t kFooterSize = 48;
  if (bytes.size() < kFooterSize) return;
  Cursor in(Literal(bytes), bytes.size() - kFooterSize);
  std::array<uint64_t, 4> handles{};
  for (uint64_t& number : handles) number = protobuf::ReadVarint(in);
  for (const Extent block : {Extent{0, handles[2] - 5}, Extent{handles[2], handles[3]}}) {
    if (!block.FitsIn(bytes.size() - 5)) return;
    StoreAt<uint32_t>(&bytes[block.end() + 1],
                      std::rotr(Crc32c(AsBytes(bytes).subspan(block.offset, block.size + 1)), 15) + 0xA282EAD8);
  }
  Read(kTensorBundle, std::move(bytes), {{"m.data-00000-of-00001", Zeros(999)}}, runtime);
}

// A file of a format that holds quantised weights. Its metadata stands for the files beside it.
void ReadQuantised(std::string bytes, Runtime& runtime) {
  const SourcePtr file = Literal(std::move(bytes), "m");
  const std::array formats = {&kSafetensors, &kGguf, &kTfLite, &kZip};
  if (IsWrapped(file) || std::ranges::count(formats, Identify(Probe(file))) == 0) return;
  Model model = ReadModel({FolderOf({}), "m", file, runtime});
  for (const MetadataEntry& entry : model.metadata) model.configuration.changed[entry.key] = Literal(entry.value);
  derive::Dequantize(nullptr)(model, runtime);
  Exercise(std::move(model), runtime);
}

// Whatever a server says, each name must be one step down.
// NOLINTNEXTLINE(performance-unnecessary-value-param): every target has this type
void ReadListings(std::string bytes, Runtime&) {
  remote::Listing listing;
  for (const char* folder : {"", "a"}) {
    remote::AddHubPage(bytes, folder, listing);
    remote::AddS3Page(bytes, folder, listing);
  }
  remote::NextPage(bytes);
  remote::PlaceInListing(bytes);
  for (const auto& [name, entry] : listing) {
    if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos) std::abort();
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): every target has this type
void ReadSettings(std::string bytes, Runtime&) {
  remote::ReadAwsSection(bytes, "default");
  if (bytes.starts_with("hf://")) remote::HubAddress::Parse(bytes);
  ParseSettings({bytes}, "m", bytes.size() % 2 == 0);
}

void ReadOllamaLayers(std::string bytes, Runtime&) {
  const SourcePtr manifest = Literal(std::move(bytes));
  for (const ollama::Variant& variant : ollama::ReadVariants(*manifest).value_or(std::vector<ollama::Variant>())) {
    if (variant.hash.find('/') != std::string::npos) std::abort();
  }
  for (const ollama::Layer& layer : ollama::ReadLayers(*manifest)) {
    if (!IsContainedPath(layer.file) || layer.file.find('/') != std::string::npos) std::abort();
  }
}

using Target = void (*)(std::string, Runtime&);
constexpr std::pair<std::string_view, Target> kTargets[] = {
    {"safetensors", ReadAlone<kSafetensors>},
    {"shard_index", ReadShardIndex},
    {"gguf", ReadAlone<kGguf>},
    {"npy", ReadAlone<kNpy>},
    {"zip", ReadAlone<kZip>},
    {"pickle", ReadPickle},
    {"dcp", ReadCheckpoint<kDcp>},
    {"dcp_records", ReadDcpRecords},
    {"dcp_safetensors", ReadCheckpoint<kDcpSafetensors>},
    {"by_rank", ReadCheckpoint<kByRank>},
    {"zero", ReadCheckpoint<kZero>},
    {"orbax", ReadCheckpoint<kOrbax>},
    {"ocdbt", ReadOcdbt},
    {"tree", ReadCheckpoint<kExtractedTree>},
    {"quantised", ReadQuantised},
    {"onnx", ReadOnnx},
    {"plain_pickle", ReadAlone<kPlainPickle>},
    {"torch_tar", WithRightSums<ReadAlone<kPyTorchTar>>},
    {"tar", WithRightSums<ReadInArchive<kTar>>},
    {"zip_of_files", ReadInArchive<kZipOfFiles>},
    {"tensor_bundle", ReadTensorBundle},
    {"saved_model", ReadAlone<kSavedModel>},
    {"frozen_graph", ReadAlone<kFrozenGraph>},
    {"hdf5", ReadAlone<kHdf5>},
    {"hdf5_user_block", ReadAlone<kHdf5AfterUserBlock>},
    {"keras_index", ReadAlone<kKerasIndex>},
    {"tflite", ReadAlone<kTfLite>},
    {"flax", ReadAlone<kFlax>},
    {"marian", ReadAlone<kMarian>},
    {"ctranslate2", ReadAlone<kCTranslate2>},
    {"sbgli1", ReadSbgli1},
    {"sdnb", ReadAlone<kSdnb>},
    {"flatbuffer", ReadAlone<kFlatBuffer>},
    {"pack1", ReadPack<1>},
    {"pack", ReadPack<2>},
    {"chunk", ReadChunk},
    {"difference", ReadDifference},
    {"predicted", ReadPredicted},
    {"wrapper", ReadWrapped},
    {"listings", ReadListings},
    {"settings", ReadSettings},
    {"ollama", ReadOllamaLayers},
};

Target chosen = nullptr;

}  // namespace

// Without a target, it lists them.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const auto& [name, target] : kTargets) {
    if (std::ranges::count(std::span(*argv, *argc), "--target="s.append(name)) > 0) chosen = target;
  }
  if (chosen != nullptr) return 0;
  for (const auto& target : kTargets) fmt::print("{}\n", target.first);
  std::exit(*argc > 1 ? EXIT_FAILURE : EXIT_SUCCESS);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Mostly unchecked, since a mutation seldom passes a checksum.
  const RuntimePtr runtime = Runtime::Start({.threads = 1, .verify = size % 4 == 0});
  try {
    chosen(std::string(AsText({data, size})), *runtime);
  } catch (const Error&) {
    // A refusal.
  }
  return 0;
}

}  // namespace tensormount::fuzz
