#include "remote/aws_signature.h"

#include <fmt/chrono.h>

#include "base/hash.h"

namespace tensormount::remote {

std::vector<std::string> SignForS3(const std::string& url, const AwsKeys& keys, const std::string& region, time_t now) {
  const size_t host = url.find("//") + 2;
  const size_t path = url.find('/', host);
  const size_t query = std::min(url.find('?'), url.size());
  const std::string moment = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(now));
  const std::string no_body = Hex(Sha256::Of({}));
  std::map<std::string, std::string> headers = {
      {"host", url.substr(host, path - host)}, {"x-amz-content-sha256", no_body}, {"x-amz-date", moment}};
  if (!keys.token.empty()) headers["x-amz-security-token"] = keys.token;

  std::vector<std::string> lines;
  std::string canonical =
      fmt::format("GET\n{}\n{}\n", url.substr(path, query - path), url.substr(std::min(query + 1, url.size())));
  std::string names;
  for (const auto& [name, value] : headers) {
    lines.push_back(fmt::format("{}: {}", name, value));
    canonical += fmt::format("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  canonical += fmt::format("\n{}\n{}", names, no_body);

  const std::string day = moment.substr(0, 8);
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, region);
  const std::string summary =
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", moment, scope, Hex(Sha256::Of(AsBytes(canonical))));
  Digest key = HmacSha256(AsBytes("AWS4" + keys.secret), AsBytes(day));
  for (const std::string_view step : std::initializer_list<std::string_view>{region, "s3", "aws4_request", summary})
    key = HmacSha256(key, AsBytes(step));
  lines.push_back(fmt::format("Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                              keys.id, scope, names, Hex(key)));
  return lines;
}

}  // namespace tensormount::remote
