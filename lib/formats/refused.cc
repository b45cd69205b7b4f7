#include "formats/refused.h"

namespace tensormount {
namespace {

using std::string_view_literals::operator""sv;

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

constexpr std::string_view kUseMarianModel = "use the model.*.bin file that comes with it";

constexpr Refusal kRefusals[] = {
    {[](const Probe& probe) { return probe.head.empty(); }, "the file is empty", kFetchAgain, false},
    {[](const Probe& probe) { return probe.head.starts_with("version https://git-lfs"); },
     "this is a Git LFS pointer, and the model itself was never downloaded", "run `git lfs pull` in its repository"},
    {IsWebPage, "this is a web page", "download the raw file, not the page about it", false},
    {[](const Probe& probe) { return probe.head.starts_with("\xF5\x17\x34\x01\xD5\x48\x1A\xF1"sv); },
     "this is a Marian lexical shortlist, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return probe.head.starts_with("\xD2\x02\x96\x49"sv); },
     "this is a Marian (Quicksand) shortlist, not a model", kUseMarianModel, false},
    {[](const Probe& probe) { return probe.head.starts_with("\x80\xB1\x54\x1D\x6F\x33\xCC\x78"sv); },
     "this is a Bergamot quality estimator, not a model", kUseMarianModel, false},
    {IsEncryptedMarian, "this Marian model is encrypted", "ask its publisher for an unencrypted one"},
};

}  // namespace

const Refusal* FindRefusal(const Probe& probe) {
  const auto* found = std::ranges::find_if(kRefusals, [&](const Refusal& refusal) { return refusal.recognise(probe); });
  return found == std::end(kRefusals) ? nullptr : found;
}

}  // namespace tensormount
