#include <algorithm>
#include <memory>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "hub/hub.h"
#include "models/support.h"

namespace parley::cli {
namespace {

absl::Status List() {
  PARLEY_ASSIGN_OR_RETURN(const auto models, hub::ListCached(parley::models::AnyModel()));
  if (models.empty()) LogInfo("the cache has no models; `parley pull NAME` downloads one");
  size_t width = 0;
  for (const hub::CachedModel& model : models) width = std::max(width, model.name.size());
  for (const hub::CachedModel& model : models) {
    PARLEY_RETURN_IF_ERROR(
        Print(absl::StrFormat("%-*s %8.1f MB  %s\n", width, model.name, model.bytes / 1e6,
                              model.complete ? model.folder.string() : "(unfinished download)")));
  }
  return absl::OkStatus();
}

absl::Status Remove(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    PARLEY_RETURN_IF_ERROR(hub::RemoveCached(name, parley::models::AnyModel()));
    LogInfo("removed " + name);
  }
  return absl::OkStatus();
}

}  // namespace

Command ModelsCommand() {
  auto names = std::make_shared<std::vector<std::string>>();
  const Command list = {.name = "list", .summary = "List the models (the default)", .run = List};
  const Command remove = {
      .name = "remove",
      .summary = "Remove models, or their unfinished downloads",
      .flags = {Required({"NAME", names.get(), "A name that `parley models` lists"})},
      .run = [names] { return Remove(*names); }};
  return {.name = "models",
          .summary = "List or remove the models in the cache",
          .run = List,
          .subcommands = {list, remove}};
}

}  // namespace parley::cli
