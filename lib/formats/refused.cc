#include "formats/refused.h"

#include "base/text.h"

namespace tensormount {
namespace {

using namespace std::string_view_literals;

// Version 2, a length, that much ciphertext, and a gap that ends on a 256-byte boundary.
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

bool HasAt(const Probe& probe, size_t offset, std::string_view magic) {
  return probe.head.size() > offset && probe.head.substr(offset).starts_with(magic);
}

bool Mentions(const Probe& probe, std::string_view text) { return probe.head.find(text) != std::string_view::npos; }

bool IsCommentedIndex(const Probe& probe) {
  return (HasAt(probe, 0, "//") || HasAt(probe, 0, "/*") || HasAt(probe, 0, "# ") || HasAt(probe, 0, "```")) &&
         probe.stored->name().ends_with(".json") && Mentions(probe, "\"weight_map\"");
}

bool IsKeras(const Probe& probe) {
  return HasAt(probe, 0, "\x89HDF\r\n\x1a\n") || (HasAt(probe, 0, "PK\3\4") && HasAt(probe, 30, "metadata.json") &&
                                                  (Mentions(probe, "keras_version") || Mentions(probe, "config.json")));
}

// A SavedModel, a frozen graph, or a checkpoint's index or data. The last has no structure to go by.
bool IsTensorFlow(const Probe& probe) {
  const std::string name = probe.stored->name();
  const uint64_t size = probe.stored->size();
  return (HasAt(probe, 0, "\x08\x01\x12") && probe.head.size() > 3 && (probe.head[3] & 0x80) != 0) ||
         (HasAt(probe, 0, "\n") && (Mentions(probe, "\x12\x0bPlaceholder") || Mentions(probe,
                                                                                       "\x12\x05"
                                                                                       "Const*"))) ||
         (HasAt(probe, 0, "\0\0"sv) && size >= 48 &&
          probe.stored->Read({size - 8, 8}).text() == "\x57\xfb\x80\x8b\x24\x75\x47\xdb") ||
         MatchesGlob("*.data-[0-9]*-of-[0-9]*", name);
}

bool IsCheckpointMetadata(const Probe& probe) {
  return HasAt(probe, 0, "\x80") && Mentions(probe, "torch.distributed.checkpoint");
}

bool IsOldGgml(const Probe& probe) {
  return HasAt(probe, 0, "GGUF\1\0\0\0"sv) || HasAt(probe, 0, "lmgg") || HasAt(probe, 0, "fmgg") ||
         HasAt(probe, 0, "tjgg");
}

constexpr std::string_view kExportToOnnx = "export it as ONNX or safetensors";
constexpr std::string_view kUseMarianModel = "use the model.*.bin file that comes with it";

constexpr Refusal kRefusals[] = {
    {[](const Probe& probe) { return probe.head.empty(); }, "the file is empty", kFetchAgain, false, kDamaged},
    {[](const Probe& probe) { return probe.head.starts_with("version https://git-lfs"); },
     "this is a Git LFS pointer, and the model itself was never downloaded", "run `git lfs pull` in its repository",
     true, kDamaged},
    {[](const Probe& probe) { return HasAt(probe, 0, "\xFF\xFE{\0"sv) || HasAt(probe, 0, "\xFE\xFF\0{"sv); },
     "this is JSON in UTF-16, which model loaders do not read", "save it as UTF-8", false},
    {IsCommentedIndex, "this index starts with a comment or a fence, which JSON does not allow",
     "remove what is outside its braces", false},
    {IsWebPage, "this is a web page", "download the raw file, not the page about it", false, kDamaged},
    {[](const Probe& probe) { return probe.head.starts_with("\xF5\x17\x34\x01\xD5\x48\x1A\xF1"sv); },
     "this is a Marian lexical shortlist, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return probe.head.starts_with("\xD2\x02\x96\x49"sv); },
     "this is a Marian (Quicksand) shortlist, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return probe.head.starts_with("\x80\xB1\x54\x1D\x6F\x33\xCC\x78"sv); },
     "this is a Bergamot quality estimator, not a model", kUseMarianModel, false},
    {IsKeras, "this is an HDF5 or Keras file, which tensormount does not read", kExportToOnnx},
    {IsTensorFlow, "this is a TensorFlow model or checkpoint, which tensormount does not read", kExportToOnnx},
    {[](const Probe& probe) { return HasAt(probe, 4, "TFL3"); },
     "this is a TFLite model, which tensormount does not read", kExportToOnnx},
    {[](const Probe& probe) { return HasAt(probe, 4, "ORTM"); },
     "this is an ONNX Runtime .ort file, which tensormount does not read", "use the .onnx it was made from"},
    {IsOldGgml, "this is GGUF v1 or an older ggml format, which tensormount does not read",
     "convert the model to GGUF again with a current llama.cpp"},
    {IsCheckpointMetadata, "this is the metadata of a PyTorch distributed checkpoint",
     "call it .metadata, put it beside its .distcp files, and open their folder"},
    {[](const Probe& probe) { return HasAt(probe, 257, "ustar") && probe.head[8] != '{'; }, "this is a tar archive",
     "unpack it; if it is PyTorch's oldest format, load and save it again", false},
    {IsEncryptedMarian, "this Marian model is encrypted", "ask its publisher for an unencrypted one"},
};

}  // namespace

const Refusal* FindRefusal(const Probe& probe) {
  const auto* found = std::ranges::find_if(kRefusals, [&](const Refusal& refusal) { return refusal.recognise(probe); });
  return found == std::end(kRefusals) ? nullptr : found;
}

}  // namespace tensormount
