// hf://org/repo[@revision][/file]. One request pins the revision to a commit and lists its files.
#include <fmt/core.h>
#include <simdjson.h>

#include <regex>

#include "base/environment.h"
#include "remote/remote.h"
#include "remote/server_folder.h"
#include "remote/url.h"
#include "source/listed_folder.h"

namespace tensormount::remote {
namespace {

class Repository final : public ServerFolder {
 public:
  Repository(Address address, std::shared_ptr<const HttpClient> client, simdjson::dom::array files, Runtime& runtime)
      : ServerFolder(std::move(address), std::move(client), runtime), listing_("") {
    for (const simdjson::dom::element file : files) {
      std::string_view path;
      uint64_t size = 0;
      if (file["size"].get(size) != simdjson::SUCCESS) size = 0;
      if (file["rfilename"].get(path) == simdjson::SUCCESS) listing_.AddFile(std::string(path), size, nullptr);
    }
  }

  std::vector<FolderEntry> List(const std::string& name) const override { return listing_.List(name); }

 private:
  std::optional<FolderEntry> FindEntry(const std::string& name) const override { return listing_.Find(name); }

  ListedFolder listing_;
};

}  // namespace

Location OpenHub(const std::string& address, Runtime& runtime) {
  std::smatch parts;
  if (address.size() > PATH_MAX ||
      !std::regex_match(address, parts, std::regex(R"((\w[\w.-]*/\w[\w.-]*)(?:@([^/]+))?/?(.*))"))) {
    throw UsageError("hf://" + address, "this does not name a repository", "write hf://ORG/REPO[@REVISION][/FILE]");
  }
  const std::string repository = parts[1];
  const std::string display = "hf://" + repository;
  const std::string endpoint = FromEnvironment({"HF_ENDPOINT"}, "https://huggingface.co");
  Credentials credentials{.advice = "check its name, and set HF_TOKEN if it is private or gated"};
  if (const std::string token = FromEnvironment({"HF_TOKEN"}); !token.empty()) {
    credentials.headers.push_back("Authorization: Bearer " + token);
  }
  const auto client = std::make_shared<HttpClient>(endpoint, credentials, runtime.options.stop);

  const std::string revision = parts[2].matched ? Encoded(Decoded(parts[2])) : "main";
  const Request request{JoinPath(endpoint, fmt::format("api/models/{}/revision/{}?blobs=true", repository, revision)),
                        display};
  const Response response = client->Get(request);
  client->RequireSuccess(request, response);
  simdjson::dom::parser parser;
  auto description = parser.parse(response.body.data(), response.body.size());
  std::string_view commit;
  simdjson::dom::array files;
  if (description["sha"].get(commit) != simdjson::SUCCESS || description["siblings"].get(files) != simdjson::SUCCESS) {
    throw Error(kUnsupported, display, "the server's answer does not describe a repository", "check HF_ENDPOINT");
  }
  const std::string base = JoinPath(endpoint, fmt::format("{}/resolve/{}/", repository, Encoded(commit)));
  return LocateIn(std::make_shared<Repository>(ServerFolder::Address{display, base}, client, files, runtime), parts[3]);
}

}  // namespace tensormount::remote
