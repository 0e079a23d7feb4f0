#include <csignal>
#include <vector>

#include "cli/commands.h"

int main(int argc, char** argv) {
  // A write past `ulimit -f` is to fail as on a full disk, and not to end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<parley::cli::Command> commands = {
      parley::cli::TranscribeCommand(), parley::cli::ServeCommand(), parley::cli::ChatCommand(),
      parley::cli::TalkCommand(),       parley::cli::PullCommand(),  parley::cli::ModelsCommand(),
      parley::cli::BenchCommand(),
  };
  return parley::cli::RunCommandLine(commands, argc, argv);
}
