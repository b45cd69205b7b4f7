#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace tensormount::test {

// Runs a RapidCheck property with a fixed seed.
template <typename Property>
void ExpectProperty(Property property, int cases = 200) {
  rc::detail::TestParams parameters;
  parameters.seed = 20240229;
  parameters.maxSuccess = cases;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(std::move(property), rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

}  // namespace tensormount::test
