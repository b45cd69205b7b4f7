// s3://bucket/key, with the credentials and endpoint that AWS's own tools take from the environment.
#include <fmt/core.h>

#include <pugixml.hpp>

#include "base/environment.h"
#include "remote/remote.h"
#include "remote/server_folder.h"
#include "remote/url.h"

namespace tensormount::remote {
namespace {

class Bucket final : public ServerFolder {
 public:
  using ServerFolder::ServerFolder;

  std::vector<FolderEntry> List(const std::string& name) const override {
    const std::string prefix = name.empty() ? "" : name + "/";
    std::vector<FolderEntry> entries;
    const auto add = [&](std::string_view key, bool is_folder, uint64_t size) {
      if (!key.starts_with(prefix)) return;
      const std::string last(key.substr(prefix.size(), key.size() - prefix.size() - (is_folder ? 1 : 0)));
      // A key may be anything, such as the marker "folder/" or "a/../b".
      if (IsContainedPath(last) && last != "." && last.find('/') == std::string::npos && last.size() <= NAME_MAX) {
        entries.push_back({last, is_folder, size});
      }
    };
    std::string token;
    do {
      // In the order that the signature needs, since older libcurl does not sort them.
      const Bytes xml =
          Fetch(fmt::format("{}?{}delimiter=%2F&list-type=2&prefix={}", address().base,
                            token.empty() ? "" : "continuation-token=" + Encoded(token) + "&", Encoded(prefix)));
      pugi::xml_document document;
      document.load_buffer(xml.data(), xml.size());
      const pugi::xml_node page = document.child("ListBucketResult");
      if (!page)
        throw Error(kTemporary, Describe(name), "the server's answer is not an S3 listing", "check AWS_ENDPOINT_URL");
      for (const pugi::xml_node file : page.children("Contents")) {
        add(file.child_value("Key"), false, file.child("Size").text().as_ullong());
      }
      for (const pugi::xml_node folder : page.children("CommonPrefixes")) add(folder.child_value("Prefix"), true, 0);
      const std::string next =
          page.child("IsTruncated").text().as_bool() ? page.child_value("NextContinuationToken") : "";
      token = next == token ? "" : next;
    } while (!token.empty());
    return entries;
  }
};

}  // namespace

Location OpenS3(const std::string& address, Runtime& runtime) {
  const std::string bucket = address.substr(0, address.find('/'));
  Credentials credentials{.aws_region = FromEnvironment({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"),
                          .advice = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION"};
  if (const std::string id = FromEnvironment({"AWS_ACCESS_KEY_ID"}); !id.empty()) {
    credentials.aws_keys = id + ":" + FromEnvironment({"AWS_SECRET_ACCESS_KEY"});
  }
  if (const std::string token = FromEnvironment({"AWS_SESSION_TOKEN"}); !token.empty()) {
    credentials.headers.push_back("x-amz-security-token: " + token);
  }

  const std::string aws_host = fmt::format("s3.{}.amazonaws.com", credentials.aws_region);
  std::string endpoint = FromEnvironment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  // AWS's certificate does not cover a host name made from a bucket with dots.
  if (endpoint.empty() && bucket.find('.') != std::string::npos) endpoint = "https://" + aws_host;
  const std::string base = endpoint.empty() ? fmt::format("https://{}.{}/", Encoded(bucket), aws_host)
                                            : JoinPath(endpoint, Encoded(bucket)) + "/";
  const auto root =
      std::make_shared<Bucket>(ServerFolder::Address{"s3://" + bucket, base},
                               std::make_shared<HttpClient>(base, credentials, runtime.options.stop), runtime);
  return LocateIn(root, address.substr(std::min(address.size(), bucket.size() + 1)));
}

}  // namespace tensormount::remote
