// Who may use the server.
#pragma once

#include <optional>

#include "server/failure.h"
#include "server/http.h"
#include "server/settings.h"

namespace plimsoll::server {

// Keeps web pages out: those that call from another origin, and those that point their own name at this machine.
std::optional<Failure> check_host_and_origin(const HttpRequest& request, const Settings& settings);
std::optional<Failure> check_key(const HttpRequest& request, const Settings& settings);

// Lets the browser hand the response to a page of an allowed origin.
void add_cors_headers(const HttpRequest& request, const Settings& settings, HttpResponse& response);

}  // namespace plimsoll::server
