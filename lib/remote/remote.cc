#include "remote/remote.h"

#include "remote/hub_address.h"
#include "remote/server_folder.h"
#include "remote/url.h"

namespace tensormount::remote {

Location OpenUrl(const std::string& url, Runtime& runtime) {
  if (url.starts_with("s3://")) return OpenS3(url.substr(5), runtime);
  if (const std::optional<HubAddress> address = HubAddress::Parse(url)) return OpenHub(*address, runtime);
  const auto client = std::make_shared<HttpClient>(url, std::make_shared<Service>(), runtime);
  const std::string whole = url.substr(0, url.find('#'));
  std::string path = whole.substr(0, whole.find('?'));
  const std::string query = whole.substr(path.size());
  if (std::ranges::count(path, '/') == 2) path += '/';
  const std::string base = path.substr(0, path.rfind('/') + 1);
  return {std::make_shared<ServerFolder>(ServerFolder::Address{Redacted(base), base, query}, client, runtime),
          Decoded(path.substr(base.size()))};
}

Location LocateIn(const FolderPtr& root, std::string path) {
  const std::optional<FolderEntry> entry = path.empty() || path.ends_with('/') ? std::nullopt : root->Find(path);
  const auto marks_folder = [&] {
    return entry->size == 0 && root->Subfolder(path)->CanList() && !root->List(path).empty();
  };
  if (entry && !entry->is_folder && !marks_folder())
    return {root->Subfolder(Path(path).parent_path()), Path(path).filename()};
  while (path.ends_with('/')) path.pop_back();
  if (!entry && root->Subfolder(path)->CanList() && root->List(path).empty()) {
    throw Error(kAbsent, root->Describe(path), "there is no such file or folder", "check the URL");
  }
  return {root->Subfolder(path)};
}

}  // namespace tensormount::remote
