#include "remote/hub_address.h"

#include <regex>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "remote/url.h"

namespace tensormount::remote {
namespace {

constexpr size_t kLongest = 2048;  // Limits the input, because std::regex recurses and could overflow the stack.
constexpr const char* kHubSite = "https://huggingface.co";
constexpr const char* kRepository = R"((?:(models|datasets|spaces|kernels|buckets)/)?(\w[\w.-]*/\w[\w.-]*))";
constexpr const char* kRevision = R"((refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))";

std::optional<HubAddress> Match(const std::string& endpoint, const std::string& text,
                                const std::string& before_revision, bool is_optional) {
  const std::regex form(kRepository + ("(?:" + before_revision) + kRevision + (is_optional ? ")?" : ")") +
                        "(?:/(.*))?");
  std::smatch parts;
  if (text.size() > kLongest || !std::regex_match(text, parts, form)) return std::nullopt;
  return HubAddress{endpoint, parts[1].matched ? parts[1].str() : "models", parts[2],
                    parts[3].matched ? Decoded(parts[3]) : "main", parts[4]};
}

}  // namespace

std::optional<HubAddress> HubAddress::Parse(const std::string& url) {
  const std::string endpoint(Trimmed(FromEnvironment({"HF_ENDPOINT"}, kHubSite), "/"));
  if (url.starts_with("hf://")) {
    std::optional<HubAddress> address = Match(endpoint, url.substr(5), "@", true);
    if (address && !(address->is_bucket() && address->revision != "main")) return address;
    throw Error(kUsage, url, "this does not name a repository", "write hf://[datasets/]ORG/REPO[@REVISION][/FILE]");
  }
  for (const std::string& site : {endpoint, std::string(kHubSite)}) {
    if (!url.starts_with(site + "/")) continue;
    const std::string path = url.substr(0, url.find_first_of("?#")).substr(site.size() + 1);
    std::optional<HubAddress> address = Match(site, path, "/(?:resolve|blob|tree)/", false);
    if (!address && std::regex_match(path.substr(0, kLongest), std::regex(std::string(kRepository) + "/?")))
      address = Match(site, path, "@", true);  // The repository's main page.
    if (!address || address->is_bucket()) return std::nullopt;
    address->path = Decoded(address->path);
    return address;
  }
  return std::nullopt;
}

}  // namespace tensormount::remote
