#pragma once

// Signs requests to S3.

#include <vector>

#include "remote/aws_profile.h"

namespace tensormount::remote {

// Returns the AWS Signature V4 headers for a GET from S3. The URL must already be percent-encoded, with its query
// parameters sorted. We do not use libcurl's own signing, because versions 8.14 to 8.18 mishandle a "+" in a
// continuation token.
std::vector<std::string> SignForS3(const std::string& url, const AwsKeys& keys, const std::string& region, time_t now);

}  // namespace tensormount::remote
