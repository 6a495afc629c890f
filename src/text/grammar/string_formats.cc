#include "text/grammar/string_formats.h"

#include <algorithm>
#include <array>

namespace plimsoll {
namespace {

// The 29th of February is allowed in the leap years that do not end a century, and in 2000.
#define PLIMSOLL_DATE                                                                                 \
  R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))" \
  R"(|([1-9]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29))"
#define PLIMSOLL_TIME R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))"
#define PLIMSOLL_LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define PLIMSOLL_EMAIL R"([\w+'-]+(\.[\w+'-]+)*@([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\.)+[a-zA-Z]{2,})"
#define PLIMSOLL_OCTET R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"
#define PLIMSOLL_IPV4 "(" PLIMSOLL_OCTET R"(\.){3})" PLIMSOLL_OCTET
#define PLIMSOLL_GROUP "[0-9a-fA-F]{1,4}"
#define PLIMSOLL_GROUPS "(" PLIMSOLL_GROUP "(:" PLIMSOLL_GROUP ")*)?"
// With "::", at most seven groups are left.
#define PLIMSOLL_IPV6 \
  "((" PLIMSOLL_GROUP ":){7}" PLIMSOLL_GROUP "|(?!:*([^:]+:+){7}[^:])" PLIMSOLL_GROUPS "::" PLIMSOLL_GROUPS ")"
#define PLIMSOLL_PLAIN R"(([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2}))"
#define PLIMSOLL_PATH "(" PLIMSOLL_PLAIN "|[:@/])*"
#define PLIMSOLL_AUTHORITY "//((" PLIMSOLL_PLAIN "|:)+@)?" PLIMSOLL_PLAIN R"(*(:\d{1,5})?(/)" PLIMSOLL_PATH ")?"
#define PLIMSOLL_QUERY R"((\?()" PLIMSOLL_PLAIN "|[:@/?])*)?(#(" PLIMSOLL_PLAIN "|[:@/?])*)?"
#define PLIMSOLL_URI "[a-zA-Z][a-zA-Z0-9+.-]*:(?=.)(" PLIMSOLL_AUTHORITY "|(?!//)" PLIMSOLL_PATH ")" PLIMSOLL_QUERY
#define PLIMSOLL_RELATIVE "(" PLIMSOLL_AUTHORITY "|(?!//|[^/?#]*:)" PLIMSOLL_PATH ")" PLIMSOLL_QUERY

constexpr auto kFormats = std::to_array<StringFormat>({
    {"date", PLIMSOLL_DATE, R"(\d{4}-\d\d-\d\d)"},
    {"time", PLIMSOLL_TIME, R"((?s)\d\d?:.*)"},
    {"date-time", PLIMSOLL_DATE "T" PLIMSOLL_TIME, R"((?s)\d{4}-\d\d-\d\d.+)"},
    {"duration", R"(P(?=.)(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)?(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))?))",
     "(?s)[-+]?[Pp].*"},
    {"email", PLIMSOLL_EMAIL, "(?s).*@.*"},
    {"hostname", "^(?=.{1,253}$)" PLIMSOLL_LABEL R"((\.)" PLIMSOLL_LABEL ")*", R"([\w.-]+)"},
    {"ipv4", PLIMSOLL_IPV4, R"(\d+\.\d+\.\d+\.\d+)"},
    {"ipv6", PLIMSOLL_IPV6, "(?s)[0-9a-fA-F]*:[0-9a-fA-F]*:.*"},
    {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "[0-9a-fA-F-]{32,}"},
    {"uri", PLIMSOLL_URI, "(?s)[a-zA-Z][a-zA-Z0-9+.-]*:.*"},
    {"uri-reference", PLIMSOLL_URI "|" PLIMSOLL_RELATIVE, "(?s).*"},
    {"iri", PLIMSOLL_URI, "(?s)[a-zA-Z][a-zA-Z0-9+.-]*:.*"},
    {"iri-reference", PLIMSOLL_URI "|" PLIMSOLL_RELATIVE, "(?s).*"},
    {"idn-email", PLIMSOLL_EMAIL, "(?s).*@.*"},
    {"json-pointer", "(/([^~/]|~[01])*)*", "(/([^~/]|~[01])*)*"},
});

}  // namespace

const StringFormat* find_format(std::string_view name) {
  const auto found = std::ranges::find(kFormats, name, &StringFormat::name);
  return found == kFormats.end() ? nullptr : &*found;
}

}  // namespace plimsoll
