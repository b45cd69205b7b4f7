#include "base/error.h"

#include <gtest/gtest.h>

#include "base/wording.h"

namespace tensormount {
namespace {

TEST(Error, KeepsItsPartsAndSpeaksTheApplicationsWords) {
  const Error error = FormatError("m\n.bin", 8, "it is odd", {"pass ", Term::kForceOption, "."});
  EXPECT_EQ(error.path(), "m\n.bin");
  EXPECT_EQ(error.details().offset, 8);
  EXPECT_STREQ(error.what(), R"(m\x0a.bin: byte 8: it is odd; pass the force option.)");
  EXPECT_EQ(error.Explain([](Term) -> std::string_view { return "-f"; }), R"(m\x0a.bin: byte 8: it is odd; pass -f.)");
}

TEST(Error, DamageTakesInABadSectorButNoShortage) {
  EXPECT_TRUE(SystemError("m", "read it", EIO).Is(kDamage));
  EXPECT_FALSE(SystemError("m", "read it", EMFILE).Is(kProblemWithFile));
  for (const ErrorKind kind : {kMalformed, kCorrupt, kUnreadable}) EXPECT_EQ(NameOf(PublicKindOf(kind)), "damaged");
}

}  // namespace
}  // namespace tensormount
