#include <openssl/crypto.h>

#include <csignal>
#include <vector>

#include "cli/commands.h"

int main(int argc, char** argv) {
  // A write past `ulimit -f` is to fail as on a full disk, and not to end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  // gRPC's threads outlive main, so OpenSSL must not be torn down under them.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  namespace cli = parley::cli;
  const std::vector commands = {cli::TranscribeCommand(), cli::ServeCommand(), cli::ChatCommand(),
                                cli::SpeakCommand(),      cli::TalkCommand(),  cli::PullCommand(),
                                cli::ModelsCommand(),     cli::BenchCommand()};
  return cli::RunCommandLine(commands, argc, argv);
}
