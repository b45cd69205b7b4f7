#include "tree/names.h"

#include "base/text.h"
#include "support/property.h"
#include "support/support.h"

namespace tensormount {
namespace {

TEST(Names, EscapeWhatAPathCannotHold) {
  const std::pair<std::string, std::string> kCases[] = {{"dense/kernel:0", "dense%2Fkernel:0"},
                                                        {"a%2Fb", "a%252Fb"},
                                                        {"..", "%2E."},
                                                        {"a\\~\n\x7f", "a%5C%7E%0A%7F"},
                                                        {"ü\xff重", "ü%FF重"},
                                                        {"", "~e3b0c44298fc1c14"},
                                                        {std::string(240, 'x'), std::string(240, 'x')}};
  for (const auto& [name, stem] : kCases) EXPECT_EQ(FileStem(name), stem);
}

TEST(Names, LongOnesAreCutBetweenCharacters) {
  EXPECT_THAT(FileStem(std::string(241, 'x')), testing::MatchesRegex("x{223}~[0-9a-f]{16}"));
  EXPECT_THAT(FileStem(std::string(100, '/')), testing::MatchesRegex("(%2F){74}~[0-9a-f]{16}"));
}

TEST(Names, RepeatsAreNumberedInFileOrder) {
  const NameTable table({"w", "a", "w", "w~2", "w"});
  EXPECT_EQ(table[0] + " " + table[2] + " " + table[3] + " " + table[4], "w w~2 w%7E2 w~3");
}

TEST(Names, AreAlwaysSafeDistinctAndFound) {
  test::ExpectProperty([] {
    const auto part = rc::gen::element<std::string>("a", ".", "/", "~2", "%", "\xc3", "\xa9", std::string(1, '\0'),
                                                    std::string(119, 'x'));
    std::vector<std::string> names(*rc::gen::inRange(1, 30));
    for (std::string& name : names) {
      for (int parts = *rc::gen::inRange(0, 6); parts > 0; --parts) name += *part;
    }
    const NameTable table({names.begin(), names.end()});
    for (size_t index = 0; index < names.size(); ++index) {
      const std::string& stem = table[index];
      RC_ASSERT(!stem.empty() && stem.size() <= 240 && stem[0] != '.' && IsUtf8(stem));
      RC_ASSERT(stem.find_first_of(std::string("/\0", 2)) == std::string::npos);
      RC_ASSERT(table.Find(stem).value() == index);
    }
  });
}

}  // namespace
}  // namespace tensormount
