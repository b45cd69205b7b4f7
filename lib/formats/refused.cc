#include "formats/refused.h"

#include "base/text.h"
#include "formats/json_input.h"
#include "formats/lfs_pointer.h"

namespace tensormount {
namespace {

using namespace std::string_view_literals;

// An encrypted Marian model starts with the version 2, a length, and that many bytes of ciphertext. Then comes the size
// of the padding, which must end on a 256-byte boundary.
bool IsEncryptedMarian(const Probe& probe) {
  if (probe.head.size() < 16 || Load<uint64_t>(probe.head.data()) != 2) return false;
  const auto length = Load<uint64_t>(&probe.head[8]);
  if (length > 64 * kMiB) return false;
  const Bytes header = probe.Longer(24 + length);
  return header.size() == 24 + length && (header.size() + Load<uint64_t>(header.data() + 16 + length)) % 256 == 0;
}

bool IsWebPage(const Probe& probe) {
  return probe.head.starts_with("<!DOCTYPE html") || probe.head.starts_with("<!doctype html") ||
         probe.head.starts_with("<html");
}

bool IsCommentedIndex(const Probe& probe) {
  return StartsWithComment(probe.head) && probe.stored->name().ends_with(".json") && probe.Mentions("\"weight_map\"");
}

bool IsCheckpointMetadata(const Probe& probe) {
  return probe.HasAt(0, "\x80") && probe.Mentions("torch.distributed.checkpoint");
}

bool IsOtherwiseCompressed(const Probe& probe) {
  const bool is_zlib = probe.HasAt(0, "\x78\x5E") || probe.HasAt(0, "\x78\x9C") || probe.HasAt(0, "\x78\xDA");
  // A safetensors file starts with a 64-bit length, which can look like a zlib header. But bytes 4 to 7 of that length
  // are zero, so exclude such files.
  return probe.HasAt(0,
                     "\xFD"
                     "7zXZ\0"sv) ||
         (probe.HasAt(0, "BZh") && probe.HasAt(4, "1AY&SY")) || probe.HasAt(0, "\x04\x22\x4D\x18") ||
         (is_zlib && !probe.HasAt(4, "\0\0\0\0"sv));
}

bool IsOldGgml(const Probe& probe) {
  return probe.HasAt(0, "GGUF\1\0\0\0"sv) || probe.HasAt(0, "lmgg") || probe.HasAt(0, "fmgg") || probe.HasAt(0, "tjgg");
}

constexpr std::string_view kUseMarianModel = "use the model.*.bin file that comes with it";

constexpr Refusal kRefusals[] = {
    {[](const Probe& probe) { return probe.head.empty(); }, "the file is empty", kFetchAgain, false, kMalformed},
    {[](const Probe& probe) { return IsLfsPointer(probe.head); }, kLfsCause, kLfsRemedy, true, kMalformed},
    {[](const Probe& probe) { return IsJsonInUtf16(probe.head); }, kJsonInUtf16.cause, kJsonInUtf16.remedy, false},
    {IsCommentedIndex, kJsonWithComment.cause, kJsonWithComment.remedy, false},
    {IsWebPage, "this is a web page", "download the raw file, not the page about it", false, kMalformed},
    {[](const Probe& probe) { return probe.head.starts_with("\xF5\x17\x34\x01\xD5\x48\x1A\xF1"sv); },
     "this is a Marian lexical shortlist, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return probe.head.starts_with("\xD2\x02\x96\x49"sv); },
     "this is a Marian (Quicksand) shortlist, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return probe.head.starts_with("\x80\xB1\x54\x1D\x6F\x33\xCC\x78"sv); },
     "this is a Bergamot quality estimator, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return MatchesGlob(kTensorFlowData, probe.stored->name()); },
     "this is the data of a TensorFlow checkpoint, without the .index file that describes it", "put that beside it"},
    {[](const Probe& probe) { return probe.HasAt(4, "ORTM"); },
     "this is an ONNX Runtime .ort file, which tensormount does not read", "use the .onnx it was made from"},
    {IsOldGgml, "this is GGUF v1 or an older ggml format, which tensormount does not read",
     "convert the model to GGUF again with a current llama.cpp"},
    {IsCheckpointMetadata, "this is the metadata of a PyTorch distributed checkpoint",
     "call it .metadata, put it beside its .distcp files, and open their folder"},
    {IsOtherwiseCompressed, "it is compressed with xz, bzip2, lz4 or zlib, which cannot be read at random",
     "unpack it, or save it again with gzip, zstd or no compression", false},
    {IsEncryptedMarian, "this Marian model is encrypted", "ask its publisher for an unencrypted one"},
};

}  // namespace

const Refusal* FindRefusal(const Probe& probe) {
  const auto* found = std::ranges::find_if(kRefusals, [&](const Refusal& refusal) { return refusal.recognise(probe); });
  return found == std::end(kRefusals) ? nullptr : found;
}

}  // namespace tensormount
