#include "base/portable_math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace plimsoll {
namespace {

TEST(PortableMath, AgreesWithTheSystem) {
  std::mt19937 random(1);
  const auto within = [&](double least, double most) { return std::uniform_real_distribution(least, most)(random); };
  for (int i = 0; i < 20000; ++i) {
    const double x = within(-700, 700), small = within(-6, 6), positive = std::exp(x);
    ASSERT_NEAR(portable::exp(x) / positive, 1, 1e-15) << x;
    ASSERT_NEAR(portable::log(positive), std::log(positive), 1e-15 * std::abs(x)) << x;
    ASSERT_NEAR(portable::log1p(positive) / std::log1p(positive), 1, 2e-15) << x;
    ASSERT_NEAR(portable::erf(small), std::erf(small), 1e-10) << small;
    const double angle = static_cast<float>(small * std::exp(within(-10, 18)));
    ASSERT_NEAR(portable::turn(angle).cosine, std::cos(angle), 1e-15) << angle;
    ASSERT_NEAR(portable::turn(angle).sine, std::sin(angle), 1e-15) << angle;
  }
}

TEST(PortableMath, KeepsTheEndsAndWhatIsNoNumber) {
  EXPECT_EQ(portable::exp(0.0), 1);
  EXPECT_EQ(portable::exp(-INFINITY), 0);
  EXPECT_EQ(portable::exp(100.0F), INFINITY);
  EXPECT_EQ(portable::log(1.0), 0);
  EXPECT_EQ(portable::log(0.0F), -INFINITY);
  EXPECT_EQ(portable::erf(0), 0);
  for (const double result :
       {portable::exp(std::nan("")), portable::log(-1.0), portable::erf(std::nan("")), portable::turn(INFINITY).sine}) {
    EXPECT_TRUE(std::isnan(result));
  }
}

}  // namespace
}  // namespace plimsoll
