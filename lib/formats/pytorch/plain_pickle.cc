// Reads files that pickle.dump or joblib.dump wrote. A file may hold several pickles, one after another.
#include <fmt/core.h>

#include "formats/formats.h"
#include "formats/pytorch/flatten.h"
#include "formats/pytorch/numpy_arrays.h"
#include "formats/unread_bytes.h"

namespace tensormount {
namespace {

bool NamesArrayLibrary(std::string_view text) {
  constexpr std::array kNames = {"numpy.core.", "numpy._core.", "numpy.ma.", "torch._utils", "joblib.numpy_pickle"};
  return std::ranges::any_of(kNames, [&](const char* name) { return text.find(name) != std::string_view::npos; });
}

// Pickles of protocol 2 and later start with 0x80 and the protocol number. Protocols 0 and 1 have no signature, so for
// those, require the name of a NumPy or PyTorch function that rebuilds arrays.
bool RecognisePlainPickle(const Probe& probe) {
  if (probe.head.size() < 3) return false;
  if (probe.head[0] == '\x80')
    return probe.head[1] >= 2 && probe.head[1] <= 5 &&
           std::string_view("\x95(c}]").find(probe.head[2]) != std::string_view::npos;
  return std::string_view("(c}]").find(probe.head[0]) != std::string_view::npos &&
         (probe.Mentions("core.multiarray\n_reconstruct\n") || probe.Mentions("ctorch._utils\n_rebuild"));
}

bool MayHoldArrays(const Probe& probe) { return NamesArrayLibrary(probe.Longer(kMiB).text()); }

Model ReadPlainPickle(const Input& input) {
  Model model{.format = "pickle"};
  // If this is the data.pkl of an unzipped torch.save file, its storages are files in the data/ folder beside it.
  std::map<std::string, SourcePtr> opened;
  const auto find = [&](std::string_view key) {
    const std::string path = "data/" + std::string(key);
    if (!opened.contains(path) && IsContainedPath(path) && input.folder->Find(path))
      opened[path] = input.RawSibling(path, model);
    return opened.contains(path) ? opened[path] : nullptr;
  };
  Cursor in(input.file);
  const bool is_binary = input.file->Head(1).text() == "\x80";
  for (size_t number = 0;
       number == 0 || (in.remaining() > 1 && (!is_binary || input.file->Read({in.offset(), 1}).text() == "\x80"));
       ++number) {
    RequireAtMost(number, kMaxShards, "pickles", input.file->name());
    const pickle::Document tree(in, pickle::Document::kStepsOfAMillionTensors, pytorch::SkipJoblibData);
    const std::string name = number == 0 ? input.Stem() : fmt::format("{}.{}", input.Stem(), number);
    pytorch::Flatten(tree, number == 0 ? "" : name, name,
                     {input.file->name(), find, std::endian::little, input.runtime}, model);
  }
  if (model.tensors.empty() && FindWorstSkipped(model.skipped, Need::kEveryWeight) == nullptr)
    throw Error(kUnsupported, input.file->name(), "this pickle holds no arrays or tensors",
                "check that it is the weights file");
  NoteTrailing(input.file, in.offset(), model);
  return model;
}

}  // namespace

const Format kPlainPickle = {
    .recognise = RecognisePlainPickle, .read = ReadPlainPickle, .is_likely_model = MayHoldArrays, .rank = Rank::kData};

}  // namespace tensormount
