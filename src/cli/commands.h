#pragma once

#include "cli/arguments.h"

namespace plimsoll::cli {

Status plan_command(const Arguments& arguments);
Status run_command(const Arguments& arguments);
Status reason_command(const Arguments& arguments);
Status serve_command(const Arguments& arguments);
Status batch_command(const Arguments& arguments);
Status bench_command(const Arguments& arguments);
Status tokenize_command(const Arguments& arguments);
Status perplexity_command(const Arguments& arguments);
Status pull_command(const Arguments& arguments);
Status list_command(const Arguments& arguments);
Status show_command(const Arguments& arguments);
Status rm_command(const Arguments& arguments);
Status devices_command(const Arguments& arguments);

}  // namespace plimsoll::cli
