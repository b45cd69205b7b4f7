#pragma once

// Signs requests to S3.

#include <vector>

#include "remote/aws_profile.h"

namespace tensormount::remote {

// The headers of Signature V4 for a GET from S3. The URL's path and query must be encoded and sorted already. libcurl
// can sign too, but its versions 8.14 to 8.18 get a + in a continuation token wrong.
std::vector<std::string> SignForS3(const std::string& url, const AwsKeys& keys, const std::string& region, time_t now);

}  // namespace tensormount::remote
