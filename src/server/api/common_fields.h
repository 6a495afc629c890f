// Fields that the APIs spell alike.
#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

// stream, the sampling settings, and the longest reply.
void read_settings(const Field& body, const Field& max_tokens, Task& task);
// A string, or a list of them.
std::vector<std::string> read_stops(const Field& stop);
Role read_role(const Field& role);

// A string, or a list of parts that are all text.
std::string read_content(const Field& content);
void add_text_part(const Field& part, std::string& text);
void add_paragraph(std::string_view paragraph, std::string& text);

// "auto", "none" or "required".
ToolChoice read_tool_choice(const Field& choice);
// Its `type` is "text", "json_object", or "json_schema" with this schema.
std::optional<std::string> read_response_schema(const Field& format, const Field& schema);
void read_effort(const Field& effort, Conversation& chat);

}  // namespace plimsoll::server
