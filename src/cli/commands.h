// Each command is defined in the file of its name, and listed in main.cc.
#pragma once

#include "cli/command.h"

namespace parley::cli {

Command TranscribeCommand();
Command ServeCommand();
Command PullCommand();
Command ModelsCommand();
Command BenchCommand();

}  // namespace parley::cli
