#include "plimsoll/bytes.h"

#include <gmock/gmock.h>

#include <random>

namespace plimsoll {
namespace {

using ::testing::HasSubstr;

uint64_t parsed(std::string_view text, Bytes whole = GiB(10)) {
  const Result<Bytes> size = parse_size(text, whole);
  EXPECT_TRUE(size.ok()) << text;
  return size.ok() ? size->count() : 0;
}

std::string refusal(std::string_view text) {
  const Result<Bytes> size = parse_size(text, GiB(10));
  if (size.ok()) return "accepted";
  EXPECT_EQ(size.error().kind, ErrorKind::kBadUsage);
  return size.error().message;
}

TEST(Bytes, ArithmeticSaturates) {
  EXPECT_TRUE((GiB(1) * (1ULL << 34)).overflowed());
  EXPECT_TRUE((Bytes::max() - Bytes(1) + Bytes(2)).overflowed());
  EXPECT_TRUE((Bytes::max() - Bytes(1)).rounded_up(4096).overflowed());
  EXPECT_EQ(KiB(1) - MiB(1), Bytes(0));
  EXPECT_EQ(Bytes(4097).rounded_up(4096), KiB(8));
  EXPECT_EQ(KiB(8).rounded_up(4096), KiB(8));
}

TEST(Bytes, PrintsInTheUnitThatFits) {
  EXPECT_EQ(to_string(Bytes(96)), "96 B");
  EXPECT_EQ(to_string(KiB(1)), "1.0 KiB");
  EXPECT_EQ(to_string(MiB(812)), "812.0 MiB");
  EXPECT_EQ(to_string(MiB(1536)), "1.50 GiB");
  EXPECT_EQ(to_string(GiB(1) - Bytes(1)), "1.00 GiB");
  EXPECT_EQ(to_string(Bytes::max() - Bytes(1)), "16.00 EiB");
  EXPECT_EQ(to_string(Bytes::max()), "more than 16 EiB");
}

TEST(ParseSize, ReadsTheUsualSpellings) {
  for (const char* text : {"6GiB", "6G", "6g", "6Gi", "6 gib", " 6.0 GIB\r\n", "6144M", "6442450944", "6442450944 B",
                           "6442450944 bytes", "6 gibibytes", "60%", "60 %"}) {
    EXPECT_EQ(parsed(text), 6442450944U) << text;
  }
  for (const char* text : {"6.5GB", "6.5 gb", "6500MB", "6500000kB", ".0065TB", "6.5 gigabytes"}) {
    EXPECT_EQ(parsed(text), 6'500'000'000U) << text;
  }
  EXPECT_EQ(parsed("4.1GB"), 4'100'000'000U);  // a byte short in floating point
  EXPECT_EQ(parsed("0.33333333333333333333333333333333333333333K"), 341U);
  EXPECT_EQ(parsed("12.5%"), MiB(1280).count());
  EXPECT_EQ(parsed("100%"), GiB(10).count());
}

TEST(ParseSize, SaysWhatIsWrong) {
  for (const char* text : {"6,5GB", "1,024MB"}) EXPECT_THAT(refusal(text), HasSubstr("ambiguous"));
  for (const char* text : {"", "GB", ".", "%", "-1G", "1.000.000", "6 5GB", "6GiB 2", "1e9", "0x10", "6Gbit", "nan"}) {
    EXPECT_THAT(refusal(text), HasSubstr("is not a size")) << text;
  }
  EXPECT_THAT(refusal("6.5"), HasSubstr("6.5GiB"));
  EXPECT_THAT(refusal("100.1%"), HasSubstr("more than 100%"));
  for (const char* text : {"18446744073709551616", "16384PiB", "99999999999999999999.999999999PB"}) {
    EXPECT_THAT(refusal(text), HasSubstr("too large")) << text;
  }
  EXPECT_THAT(refusal(std::string(500, '9')), HasSubstr("too large"));
}

TEST(ParseSize, ReadsBackWhatIsPrinted) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const uint64_t count = random() >> (5 + i % 59);
    EXPECT_EQ(parsed(std::to_string(count)), count);
    const auto exact = static_cast<double>(count);
    EXPECT_NEAR(static_cast<double>(parsed(to_string(Bytes(count)))), exact, exact * 0.05);
  }
}

}  // namespace
}  // namespace plimsoll
