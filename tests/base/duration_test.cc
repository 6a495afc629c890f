#include "base/duration.h"

#include <gtest/gtest.h>

namespace plimsoll {
namespace {

TEST(Duration, IsSecondsOrHasUnits) {
  EXPECT_EQ(parse_duration("90"), 90);
  EXPECT_EQ(parse_duration("-1"), -1);
  EXPECT_EQ(parse_duration("500ms"), 0.5);
  EXPECT_EQ(parse_duration("1h30m0.5s"), 5400.5);
  EXPECT_EQ(parse_duration("-5m"), -300);
}

TEST(Duration, IsNothingElse) {
  for (const char* text : {"", "-", "m", "5 m", "5d", "1m30", "1m-3s", "--1", "inf", "nan", "1e3"})
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
}

}  // namespace
}  // namespace plimsoll
