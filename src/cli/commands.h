// Each command is defined in the folder of its name, and listed in main.cc.
#pragma once

#include <vector>

#include "cli/common/command.h"

namespace parley::serving {
struct Backend;
}  // namespace parley::serving

namespace parley::cli {

Command TranscribeCommand();
Command ServeCommand();
Command ServeCommandWith(std::vector<serving::Backend> more_backends);
Command ChatCommand();
Command SpeakCommand();
Command TalkCommand();
Command PullCommand();
Command ModelsCommand();
Command BenchCommand();

}  // namespace parley::cli
