// Opens s3://bucket/key URLs, on AWS or on another S3-compatible endpoint.
#include <fmt/core.h>

#include <pugixml.hpp>
#include <set>

#include "remote/aws_signature.h"
#include "remote/listings.h"
#include "remote/remote.h"
#include "remote/server_folder.h"
#include "remote/url.h"

namespace tensormount::remote {
namespace {

// The error that S3 reports in the body of a response.
struct S3ErrorBody {
  explicit S3ErrorBody(const Response& response) {
    if (response.status / 100 == 2) return;
    pugi::xml_document document;
    document.load_buffer(response.body.data(), response.body.size());
    code = document.child("Error").child_value("Code");
    message = document.child("Error").child_value("Message");
    region = response.Header("x-amz-bucket-region");
    if (region.empty()) region = document.child("Error").child_value("Region");
    if (region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) region.clear();
  }

  bool is_about_keys() const {
    return code == "ExpiredToken" || code == "TokenRefreshRequired" || code == "InvalidToken" ||
           code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch";
  }

  std::string code;
  std::string message;
  std::string region;
};

class S3 final : public Service {
 public:
  S3(std::string bucket, const Runtime& runtime) : bucket_(std::move(bucket)), log_(runtime.options.log) {
    const Lock lock(mutex_);
    region_ = profile_.Setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
    if (region_.empty()) region_ = "us-east-1";
    base_ = BaseIn(region_);
    Renew(runtime.options.stop);
  }

  // The base URL for all requests. Prepare rewrites it if the bucket turns out to be in another region.
  const std::string& base() const { return base_; }
  std::string ca_bundle() const override { return profile_.Setting({"AWS_CA_BUNDLE"}, "ca_bundle"); }

  PreparedRequest Prepare(const std::string& url, const std::stop_token& stop) override {
    const Lock lock(mutex_);
    if (renewal_ && time(nullptr) >= *renewal_) RenewOrKeep(stop);
    PreparedRequest sending{.url = url.starts_with(base_) ? BaseIn(region_) + url.substr(base_.size()) : url,
                            .generation = generation_};
    if (!keys_.id.empty()) sending.headers = SignForS3(sending.url, keys_, region_, time(nullptr));
    return sending;
  }

  bool UpdateAndShouldRetry(const PreparedRequest& sent, const Response& response,
                            const std::stop_token& stop) override {
    const S3ErrorBody error_body(response);
    const Lock lock(mutex_);
    if (!error_body.region.empty() && error_body.region != region_) {
      region_ = error_body.region;
      ++generation_;
    } else if (error_body.is_about_keys() && sent.generation == generation_) {
      Renew(stop);
    }
    return sent.generation != generation_ && (error_body.is_about_keys() || !error_body.region.empty());
  }

  bool IsBusy(const Response& response) const override {
    const std::string code = S3ErrorBody(response).code;
    return Service::IsBusy(response) || code == "RequestTimeout" || code == "SlowDown" || code == "Throttling";
  }

  Explanation Explain(const Response& response) const override {
    const S3ErrorBody error_body(response);
    // Hide the server's message if the error is about credentials, because some servers quote the credentials in it.
    const bool has_message = !error_body.message.empty() && !error_body.is_about_keys();
    return {error_body.code + (has_message ? ": " + error_body.message : ""), RemedyFor(error_body, response.status)};
  }

 private:
  std::string BaseIn(const std::string& region) const {
    const std::string host = fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
    if (!endpoint_.empty()) return JoinPath(endpoint_, Encoded(bucket_)) + "/";
    // If the bucket's name has dots, put the name in the URL's path. AWS's wildcard TLS certificate does not match a
    // host name such as my.bucket.s3.REGION.amazonaws.com.
    if (bucket_.find('.') != std::string::npos) return fmt::format("https://{}/{}/", host, Encoded(bucket_));
    return fmt::format("https://{}.{}/", Encoded(bucket_), host);
  }

  void Renew(const std::stop_token& stop) REQUIRES(mutex_) {
    constexpr time_t kMargin = 300;
    const AwsKeys keys =
        profile_.FetchKeys({stop, [&] { log_(Severity::kNote, "waiting for the profile's credential_process"); }});
    if (keys_ != keys) ++generation_;
    keys_ = keys;
    const time_t now = time(nullptr);
    // Renew kMargin seconds before the keys expire. But a credential_process may keep returning the same keys until
    // they have nearly expired. To avoid running it constantly, wait at least half of the remaining time, and at least
    // a second.
    renewal_ = keys.expiry ? std::optional(std::max({*keys.expiry - kMargin, (*keys.expiry + now) / 2, now + 1}))
                           : std::nullopt;
  }

  void RenewOrKeep(const std::stop_token& stop) REQUIRES(mutex_) {
    constexpr time_t kPause = 10;
    try {
      Renew(stop);
    } catch (const Error&) {
      if (time(nullptr) >= keys_.expiry) throw;
      renewal_ = time(nullptr) + kPause;
    }
  }

  std::string RemedyFor(const S3ErrorBody& error_body, long status) const {
    if (status == 404) return "check the URL";
    if (error_body.code == "RequestTimeTooSkewed") return "set this machine's clock";
    if (error_body.code == "InvalidObjectState") return "restore it from its archive, with `aws s3api restore-object`";
    if (error_body.code == "ExpiredToken")
      return "renew the credentials; from a profile, they are renewed without a new mount";
    if (error_body.is_about_keys())
      return "check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for a public bucket, set "
             "AWS_NO_SIGN_REQUEST=YES";
    if (profile_.has_other_source())
      return "for a role or single sign-on, use a profile whose credential_process is `aws configure "
             "export-credentials`";
    return "check that the credentials of AWS_PROFILE or AWS_ACCESS_KEY_ID may read it";
  }

  const AwsProfile profile_;
  const std::string bucket_;
  const decltype(RuntimeOptions::log) log_;
  const std::string endpoint_ = profile_.Setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url");
  std::string base_;
  Mutex mutex_;
  std::string region_ GUARDED_BY(mutex_);
  AwsKeys keys_ GUARDED_BY(mutex_);
  std::optional<time_t> renewal_ GUARDED_BY(mutex_);
  uint64_t generation_ GUARDED_BY(mutex_) = 0;
};

class Bucket final : public ServerFolder {
 public:
  using ServerFolder::ServerFolder;

  std::vector<FolderEntry> List(const std::string& name) const override { return listings_.Entries(name); }

 private:
  Listing FetchListing(const std::string& folder) const {
    Listing listing;
    std::set<std::string> tokens;
    std::string token;
    do {
      // The query parameters are sorted, as the signature requires.
      const std::string url = fmt::format("{}?{}delimiter=%2F&list-type=2&prefix={}", address().base,
                                          token.empty() ? "" : "continuation-token=" + Encoded(token) + "&",
                                          Encoded(folder.empty() ? "" : folder + "/"));
      const std::optional<std::string> next =
          AddS3Page(FetchPage(client(), {url, Describe(folder)}).text(), folder, listing);
      if (!next || !tokens.insert(*next).second)
        throw Error(kTemporary, Describe(folder), "the server's answer is not an S3 listing", "check AWS_ENDPOINT_URL");
      token = *next;
    } while (!token.empty());
    return listing;
  }

  // If the folder's listing is cached and lacks the file, answers without asking the server.
  std::optional<FolderEntry> FindEntry(const std::string& name) const override {
    const auto [folder, last] = PlaceInListing(name);
    const Listing* listing = listings_.Known(folder);
    if (listing != nullptr && (!listing->contains(last) || listing->at(last).is_folder)) return std::nullopt;
    return ServerFolder::FindEntry(name);
  }

  bool MeansAbsent(const std::string& name, const Response& forbidden) const override {
    const std::string code = S3ErrorBody(forbidden).code;
    const auto [folder, last] = PlaceInListing(name);
    if (!code.empty() && code != "AccessDenied") return false;
    return !Subfolder(folder)->CanList() || !listings_.Of(folder).contains(last) ||
           listings_.Of(folder).at(last).is_folder;
  }

  const Listings listings_{[this](const std::string& folder) { return FetchListing(folder); }};
};

}  // namespace

Location OpenS3(const std::string& address, Runtime& runtime) {
  const std::string bucket = address.substr(0, address.find('/'));
  const auto service = std::make_shared<S3>(bucket, runtime);
  const auto root = std::make_shared<Bucket>(ServerFolder::Address{"s3://" + bucket, service->base()},
                                             std::make_shared<HttpClient>(service->base(), service, runtime), runtime);
  return LocateIn(root, address.substr(std::min(address.size(), bucket.size() + 1)));
}

}  // namespace tensormount::remote
