#include <vector>

#include "cli/commands.h"

int main(int argc, char** argv) {
  const std::vector<parley::cli::Command> commands = {
      parley::cli::TranscribeCommand(), parley::cli::ServeCommand(), parley::cli::ChatCommand(),
      parley::cli::TalkCommand(),       parley::cli::PullCommand(),  parley::cli::ModelsCommand(),
      parley::cli::BenchCommand(),
  };
  return parley::cli::RunCommandLine(commands, argc, argv);
}
