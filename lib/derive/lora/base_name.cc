#include "derive/lora/base_name.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "base/wording.h"

namespace tensormount::derive {
namespace {

struct ModelName {
  // The name without its owner (ORG/), because other owners upload copies of a model under the same name.
  std::string text;
  bool is_on_hub = false;
};

// Extracts the model's name from its folder or hf:// address. Sets `is_on_hub` if the name is a Hugging Face
// repository's, which holds for an address and for a folder in the Hugging Face cache. The name of any other folder is
// less reliable, because the user may have made it up.
ModelName NameOfFolder(std::string_view folder) {
  constexpr std::string_view kCached = "models--";
  constexpr std::string_view kAddress = "hf://";
  if (const size_t at = folder.rfind(kCached); at != std::string_view::npos) {
    const std::string_view repository = folder.substr(at, folder.find('/', at) - at);
    return {std::string(repository.substr(repository.rfind("--") + 2)), true};
  }
  if (folder.starts_with(kAddress)) {
    const std::string_view rest = folder.substr(folder.find('/', kAddress.size()) + 1);
    return {std::string(rest.substr(0, rest.find_first_of("/@"))), true};
  }
  const std::string_view trimmed = Trimmed(folder, "/\\");
  return {std::string(trimmed.substr(trimmed.find_last_of("/\\") + 1))};
}

// Splits a name into lower-case words, dropping those that only describe how the weights are stored.
std::multiset<std::string> WordsOf(std::string_view name) {
  constexpr std::string_view kStorageWords =
      "hf meta tmpack unsloth bnb 4bit 8bit nf4 int4 int8 gptq awq mlx fp8 fp16 bf16 fp32 dynamic sharded safetensors";
  std::multiset<std::string> words;
  std::string word;
  for (const uint8_t c : std::string(name) + "-") {
    if (std::isalnum(c) != 0) {
      word += static_cast<char>(std::tolower(c));
    } else {
      if (!word.empty() && !IsListedIn(kStorageWords, word)) words.insert(word);
      word.clear();
    }
  }
  return words;
}

// Whether the names differ only in words such as "instruct", "chat" or "base". A base model and its instruction-tuned
// version have identical shapes, so only the name can reveal a mix-up.
bool DifferOnlyInTuning(std::multiset<std::string> a, std::multiset<std::string> b) {
  const auto is_tuning = [](const std::string& word) { return IsListedIn("instruct chat it base pt", word); };
  std::erase_if(a, is_tuning);
  std::erase_if(b, is_tuning);
  return a == b && !a.empty();
}

}  // namespace

void RequireSameBaseName(const Model& model, const Config& adapter_config) {
  const std::string named = adapter_config["base_model_name_or_path"].Text();
  if (named.empty() || !model.configuration.folder) return;
  ModelName wanted = NameOfFolder(named);
  // A name of the form ORG/NAME is taken to be a Hugging Face repository.
  wanted.is_on_hub |= std::ranges::count(named, '/') == 1 && std::isalnum(AsBytes(named)[0]) != 0;
  std::string folder = model.configuration.folder->Describe("");
  if (folder.find("://") == std::string::npos) folder = std::filesystem::absolute(folder).lexically_normal();
  const ModelName found = NameOfFolder(folder);

  const std::multiset<std::string> wanted_words = WordsOf(wanted.text);
  const std::multiset<std::string> found_words = WordsOf(found.text);
  if (wanted_words == found_words) return;
  if (!(wanted.is_on_hub && found.is_on_hub) && !DifferOnlyInTuning(wanted_words, found_words)) return;
  throw Error(kAmbiguous, adapter_config.file()->name(),
              fmt::format("this adapter was trained on {}, and the model is {}", Quoted(named), Quoted(found.text)),
              {"merge it into that one, or if this one is meant, pass ", Term::kAssumeRightBase});
}

}  // namespace tensormount::derive
