#include "remote/service.h"

namespace tensormount::remote {
namespace {

bool IsStrongEtag(const std::string& etag) { return !etag.empty() && !etag.starts_with("W/"); }

}  // namespace

std::string Response::Header(std::string_view name) const {
  const auto found = std::ranges::find_if(headers, [&](const auto& header) { return header.first == name; });
  return found == headers.end() ? "" : found->second;
}

std::string Response::validator() const {
  const std::string etag = Header("etag");
  return IsStrongEtag(etag) ? etag : etag + Header("last-modified");
}

bool Response::is_validator_lasting() const { return IsStrongEtag(Header("etag")) || !Header("last-modified").empty(); }

}  // namespace tensormount::remote
