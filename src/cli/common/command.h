// A command as a plain table. Only command_line.cc includes the parser, which is slow to compile.
//
//   Command GreetCommand() {
//     auto name = std::make_shared<std::string>("world");
//     return {.name = "greet",
//             .summary = "Say hello",
//             .flags = {{.name = "--name", .help = "Whom to greet", .value = name.get()}},
//             .run = [name] { return Print("hello " + *name + "\n"); }};
//   }
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "base/log.h"

namespace parley::cli {

struct Flag {
  // "--threads" is an option; "--new,--old" has two names; "FILE" is a positional argument.
  std::string name;
  std::string help;
  // Receives the value, and holds the default until then. A vector repeats. A bool is a switch,
  // which may also be given as --name=false.
  std::variant<bool*, int*, std::optional<int>*, std::optional<double>*, std::string*,
               std::vector<std::string>*>
      value;
  // What the help calls the value, such as "SOURCE".
  std::string value_name;
  // If not empty, the only values allowed, in any letter case.
  std::vector<std::string> choices;
  // The least and the greatest number allowed.
  std::optional<std::pair<double, double>> range;
  bool required = false;
};

// An option that takes a number from `least` to `most`.
template <typename Number>
Flag NumberFlag(const char* name, const char* help, Number* value, double least,
                double most = std::numeric_limits<int>::max()) {
  return {.name = name, .help = help, .value = value, .value_name = "N", .range = {{least, most}}};
}

struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  // Owns what the flags point to. An error is printed, and gives exit status 1 (2 for WrongUse).
  std::function<absl::Status()> run;
  // If the user names one of these, it runs instead.
  std::vector<Command> subcommands;
};

// An error in the command line that the table of flags cannot express.
absl::Status WrongUse(std::string_view message);
bool IsWrongUse(const absl::Status& status);

// Writes to standard output at once. Fails if the disk is full, for example.
absl::Status Print(std::string_view bytes);

// Parses the arguments, runs the command that they name, and returns the exit status.
int RunCommandLine(const std::vector<Command>& commands, int argc, const char* const* argv);

}  // namespace parley::cli
