#include <fmt/format.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "plimsoll/devices.h"

namespace plimsoll::cli {
namespace {

std::string_view word_for(GpuKind kind) {
  return kind == GpuKind::kDiscrete ? "discrete" : kind == GpuKind::kIntegrated ? "integrated" : "software";
}

void print_json(std::span<const GpuInfo> gpus, std::string_view why_none) {
  JsonWriter json = json_printer();
  json.object().field("schema_version", 1).list("devices");
  for (const GpuInfo& gpu : gpus) {
    json.object().field("index", gpu.index).field("name", gpu.name).field("kind", word_for(gpu.kind));
    json.field("driver", gpu.driver)
        .field("memory_bytes", gpu.memory)
        .field("largest_buffer_bytes", gpu.largest_buffer);
    json.field("subgroup_size", gpu.subgroup_size).field("lacks", gpu.lacks).end();
  }
  json.end();
  if (gpus.empty()) json.field("why_none", why_none);
  json.end_line();
}

}  // namespace

Status devices_command(const Arguments& arguments) {
  const Result<std::vector<GpuInfo>> found = list_gpus();
  const std::span<const GpuInfo> gpus = found.ok() ? std::span(*found) : std::span<const GpuInfo>();
  const std::string why_none = found.ok() ? "" : found.error().message;
  if (arguments.json) {
    print_json(gpus, why_none);
    return {};
  }
  if (gpus.empty()) fmt::print("There is no GPU: {}.\n", why_none);
  for (const GpuInfo& gpu : gpus) {
    fmt::print("{}  {}\n   {}, {}, buffers of up to {}; {}\n", gpu.index, gpu.name, word_for(gpu.kind), gpu.memory,
               gpu.largest_buffer, gpu.driver);
    if (!gpu.lacks.empty()) fmt::print("   cannot be used: it lacks {}\n", gpu.lacks);
  }
  return {};
}

}  // namespace plimsoll::cli
