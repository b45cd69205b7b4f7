#include "remote/server_folder.h"

#include "remote/listings.h"
#include "remote/url.h"

namespace tensormount::remote {

ServerFolder::ServerFolder(Address address, ClientPtr client, Runtime& runtime)
    : address_(std::move(address)), client_(std::move(client)), runtime_(runtime.shared_from_this()) {}

std::vector<FolderEntry> ServerFolder::List(const std::string& name) const {
  throw Error(
      kUnsupported, Describe(name), "this needs a list of the folder's files, which plain HTTP cannot give",
      "pass the URL of the model's file or index; for SBGLI1 and ModelContainer sets use s3://, hf:// or a pack");
}

std::optional<FolderEntry> ServerFolder::FindEntry(const std::string& name) const {
  const Pinned pinned = OpenOnce(name, false);
  if (!pinned.file) return std::nullopt;
  return FolderEntry{name, false, pinned.file->size(), pinned.attributes};
}

SourcePtr ServerFolder::OpenFile(const std::string& name) const { return OpenOnce(name, true).file; }

// Asks for the file's first byte with GET. HEAD would not do, because a presigned URL is valid only for GET.
ServerFolder::Pinned ServerFolder::OpenOnce(const std::string& name, bool must_exist) const {
  if (const Lock lock(mutex_); pinned_.contains(name)) return pinned_.at(name);
  const auto [folder, last] = PlaceInListing(name);
  const Request request{address_.base + EncodedPath(JoinPath(folder, last)) + address_.query, Describe(name),
                        Extent{0, 1}};
  const Response response = client_->Get(request);
  if (!must_exist &&
      (response.status == 404 || response.status == 410 || (response.status == 403 && MeansAbsent(name, response))))
    return {};
  if (response.status != 416) client_->RequireSuccess(request, response);
  const Pinned pinned{PinnedFile(request, response, client_, *runtime_), {.modified = {response.modified}}};
  const Lock lock(mutex_);
  return pinned_.try_emplace(name, pinned).first->second;
}

}  // namespace tensormount::remote
