// Reads a Hugging Face Hub repository, pinned to one commit. The Hub's folder listings give each file's size and hash,
// so opening a file needs no further request.
#include <fmt/core.h>
#include <simdjson.h>

#include <set>

#include "remote/hub_address.h"
#include "remote/hub_settings.h"
#include "remote/listings.h"
#include "remote/remote.h"
#include "remote/url.h"

namespace tensormount::remote {
namespace {

class Hub final : public Service {
 public:
  explicit Hub(const HubAddress& address) : page_(JoinPath(Redacted(address.endpoint), address.place())) {}

  PreparedRequest Prepare(const std::string& url, const std::stop_token&) override {
    return token_.empty() ? PreparedRequest{url} : PreparedRequest{url, {"Authorization: Bearer " + token_}};
  }

  Explanation Explain(const Response& response) const override {
    const std::string code = response.Header("x-error-code");
    const std::string sign_in =
        token_.empty() ? "run `hf auth login` or set HF_TOKEN" : "check that your token may read it";
    const std::string remedy = code == "GatedRepo" ? fmt::format("ask for access at {}, and {}", page_, sign_in)
                               : code == "RevisionNotFound" ? "check the revision"
                               : code == "EntryNotFound"    ? "check the path"
                                                            : "check its name, and if it is private, " + sign_in;
    return {response.Header("x-error-message"), remedy};
  }

 private:
  const std::string page_;
  const std::string token_ = FindHubToken();
};

class Repository final : public Folder {
 public:
  Repository(HubAddress address, Runtime& runtime)
      : address_(std::move(address)),
        client_(std::make_shared<HttpClient>(address_.endpoint, std::make_shared<Hub>(address_), runtime)),
        runtime_(runtime.shared_from_this()),
        at_commit_(address_.is_bucket() ? "" : "/" + Encoded(FetchCommit())) {}

  std::string Describe(const std::string& name) const override { return JoinPath("hf://" + address_.place(), name); }
  bool is_remote() const override { return true; }

  std::vector<FolderEntry> List(const std::string& name) const override {
    const std::optional<FolderEntry> folder = FindEntry(name);
    return folder && folder->is_folder ? listings_.Entries(name) : std::vector<FolderEntry>();
  }

 private:
  std::string Api(const std::string& rest) const {
    return fmt::format("{}/api/{}/{}/{}", address_.endpoint, address_.kind, address_.repository, rest);
  }

  [[noreturn]] void FailUnknownAnswer() const {
    throw Error(kUnsupported, Describe(""), "the server's answer does not describe a repository", "check HF_ENDPOINT");
  }

  std::string FetchCommit() const {
    const Bytes answer = FetchPage(*client_, {Api("revision/" + Encoded(address_.revision)), Describe("")});
    simdjson::dom::parser parser;
    std::string_view commit;
    if (parser.parse(answer.data(), answer.size())["sha"].get(commit) != simdjson::SUCCESS) FailUnknownAnswer();
    return std::string(commit);
  }

  Listing FetchListing(const std::string& folder) const {
    const std::string path = folder.empty() ? "" : "/" + Encoded(address_.is_bucket() ? folder + "/" : folder);
    Listing listing;
    std::set<std::string> asked;
    std::string link;
    for (std::string url = Api("tree" + at_commit_ + path + "?recursive=false"); !url.empty(); url = NextPage(link)) {
      if (!asked.insert(url).second ||
          !AddHubPage(FetchPage(*client_, {url, Describe(folder)}, &link).text(), folder, listing))
        FailUnknownAnswer();
    }
    return listing;
  }

  // Returns null if the repository has no entry `name`.
  const ListedEntry* Listed(const std::string& name) const {
    const auto [folder, last] = PlaceInListing(name);
    const ListedEntry* parent = folder.empty() ? nullptr : Listed(folder);
    if (!folder.empty() && (parent == nullptr || !parent->is_folder)) return nullptr;
    const Listing& listing = listings_.Of(folder);
    return listing.contains(last) ? &listing.at(last) : nullptr;
  }

  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    if (PlaceInListing(name).second.empty()) return FolderEntry{.is_folder = true};
    const FolderEntry* listed = Listed(name);
    if (listed == nullptr) return std::nullopt;
    FolderEntry entry = *listed;
    entry.commit = at_commit_.substr(at_commit_.empty() ? 0 : 1);
    return entry;
  }

  SourcePtr OpenFile(const std::string& name) const override {
    const ListedEntry* entry = Listed(name);
    if (entry == nullptr || entry->is_folder)
      throw Error(kAbsent, Describe(name), "there is no such file", "check the path");
    const Lock lock(mutex_);
    SourcePtr& file = opened_[entry];
    if (file) return file;
    const auto [folder, last] = PlaceInListing(name);
    const Request request{.url = fmt::format("{}/{}/resolve{}/{}", address_.endpoint, address_.place(), at_commit_,
                                             EncodedPath(JoinPath(folder, last))),
                          .name = Describe(name),
                          .is_resolve = true};
    // Key the cache by the file's content hash. If a file is the same in two revisions, they then share its cached
    // blocks.
    const Key identity = MakeKey("hub", address_.endpoint, address_.place(),
                                 entry->content_id.empty() ? request.url : entry->content_id, entry->size);
    file = ListedFile(request.name, entry->size, runtime_->cache.CurrentGenerationOf(identity),
                      ResolverOf(request, address_.is_bucket() ? entry->content_id : ""), client_, *runtime_);
    return file;
  }

  // Returns a function that asks the Hub for a file's download URL. The request must have no Range header, or the Hub
  // would return a URL that works only for that range. The Hub serves a small file without a redirect, and the download
  // URL is then the request's own URL.
  Resolver ResolverOf(const Request& request, const std::string& xet_hash) const {
    return [request, xet_hash, client = client_](const std::stop_token& stop) {
      Request stoppable = request;
      stoppable.stop = stop;
      const Response response = client->Get(stoppable);
      if (response.redirect.empty()) client->RequireSuccess(request, response);
      if (!xet_hash.empty() && response.Header("x-xet-hash") != xet_hash)
        throw Error(kTemporary, request.name, "the file changed on the server while it was in use", "open it again");
      return response.redirect.empty() ? response.url : response.redirect;
    };
  }

  const HubAddress address_;
  const ClientPtr client_;
  const RuntimePtr runtime_;
  const std::string at_commit_;
  const Listings listings_{[this](const std::string& folder) { return FetchListing(folder); }};
  mutable Mutex mutex_;
  mutable std::map<const ListedEntry*, SourcePtr> opened_ GUARDED_BY(mutex_);
};

}  // namespace

Location OpenHub(const HubAddress& address, Runtime& runtime) {
  return LocateIn(std::make_shared<Repository>(address, runtime), address.path);
}

}  // namespace tensormount::remote
