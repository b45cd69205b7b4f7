#include "open/hub_name.h"

#include <fmt/core.h>

#include <regex>

#include "base/edited_text.h"
#include "remote/hub_settings.h"

namespace tensormount {

std::optional<HubName> HubName::Parse(const std::string& source) {
  constexpr size_t kLongestName = 512;
  static const std::regex kForm(R"((\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?)");
  std::smatch parts;
  if (source.size() > kLongestName || !std::regex_match(source, parts, kForm) || !IsContainedPath(source))
    return std::nullopt;
  return HubName{parts[1], parts[2]};
}

Path HubName::CacheFolder() const { return Path(remote::FindHubCache()) / HubFolderName(repository); }

FolderPtr HubName::SnapshotIn(const Folder& cache_folder) const {
  const bool is_reference = !cache_folder.Find("refs/" + revision).value_or(FolderEntry{.is_folder = true}).is_folder;
  const std::string snapshot = "snapshots/" + (is_reference ? ReadHubReference(cache_folder, revision) : revision);
  if (!cache_folder.Find(snapshot)) throw NotInCache();
  return cache_folder.Subfolder(snapshot);
}

Error HubName::NotInCache() const {
  const std::string name = revision.empty() ? repository : repository + "@" + revision;
  return {kAbsent, name,
          "there is no such file or folder, and no such model in the Hugging Face cache at " + remote::FindHubCache(),
          fmt::format("check the name, or read it from the Hub as hf://{}", name)};
}

std::string HubFolderName(const std::string& repository) {
  return "models--" + std::regex_replace(repository, std::regex("/"), "--");
}

std::string ReadHubReference(const Folder& cache_folder, const std::string& reference) {
  const SourcePtr file = cache_folder.Open("refs/" + reference);
  const std::string text = WithoutByteOrderMark(file->Head(256).text(), file->name());
  return text.substr(0, text.find_first_of(" \r\n"));
}

}  // namespace tensormount
