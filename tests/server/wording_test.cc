#include "server/wording.h"

#include <gmock/gmock.h>

#include "plimsoll/settings.h"

namespace plimsoll::server {
namespace {

TEST(Wording, EverySettingHasAFlag) {
  for (uint8_t index = 0; index <= static_cast<uint8_t>(Setting::kReasonAutoSerial); ++index) {
    EXPECT_THAT(in_flags(name_of(Setting{index})), testing::StartsWith("--")) << int{index};
  }
}

TEST(Wording, ReplacesWholeNamesOnly) {
  EXPECT_EQ(in_flags("change Options::cache_dir or Options::cache_dir_size (Options::memory): Options::draft: no"),
            "change --cache-dir or --cache-dir-size (--memory): --draft: no");
  for (const char* text :
       {"", ":", "::", "MyOptions::memory", "my::Options::memory", "Options::memory2", "caf\xC3\xA9"}) {
    EXPECT_EQ(in_flags(text), text);
  }
}

TEST(Wording, AClientIsToldOfFieldsWhereThereAreAny) {
  EXPECT_EQ(in_fields("lower ReasonSettings::parallel or Request::max_tokens. Or use Options::context 9"),
            "lower reason.parallel or max_tokens. Or start the server with --context 9");
}

}  // namespace
}  // namespace plimsoll::server
