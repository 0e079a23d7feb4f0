// A command as a plain table. Only command_line.cc includes the parser, which is slow to compile.
//
//   Command GreetCommand() {
//     auto name = std::make_shared<std::string>("world");
//     return {.name = "greet",
//             .summary = "Say hello",
//             .flags = {{"--name TEXT", name.get(), "Whom to greet"}},
//             .run = [name] { return Print("hello " + *name + "\n"); }};
//   }
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace parley::cli {

inline constexpr int kMaxPort = std::numeric_limits<uint16_t>::max();
// The upper bound of flags that give a time.
inline constexpr int kMaxSeconds = 365 * 24 * 3600;

struct Range {
  double min = std::numeric_limits<int>::min();
  double max = std::numeric_limits<int>::max();
};
// The only values allowed, in any letter case.
using Choices = std::vector<std::string>;

// `--help` is the only reference of the flags, so `help` gives the meaning and the unit. The parser
// adds the range, the default, and whether the flag repeats.
struct Flag {
  // Holds the default until the flag is parsed. A vector repeats, and a bool is a switch.
  using Target = std::variant<bool*, int*, double*, std::optional<int>*, std::optional<double>*,
                              std::string*, std::vector<std::string>*>;

  Flag(std::string usage, Target target, std::string help, const absl::AlphaNum& by_default = "")
      : Flag(std::move(usage), target, Range(), std::move(help), by_default) {}
  Flag(std::string usage, Target target, Range range, std::string help,
       const absl::AlphaNum& by_default = "")
      : usage(std::move(usage)),
        target(target),
        help(std::move(help)),
        default_text(by_default.Piece()),
        range(range) {}
  Flag(std::string usage, std::string* target, Choices allowed, std::string help,
       const absl::AlphaNum& by_default = "")
      : Flag(std::move(usage), target, std::move(help), by_default) {
    choices = std::move(allowed);
  }

  // Such as "--live", "--threads N", "--new,--old DIR", or "FILE" for a positional argument.
  std::string usage;
  Target target;
  std::string help;
  // The default as the help shows it, for a target that starts out empty.
  std::string default_text;
  Range range;
  Choices choices;
  bool required = false;
};

inline Flag Required(Flag flag) {
  flag.required = true;
  return flag;
}

struct FlagGroup {
  std::string heading;
  std::vector<Flag> flags;
};

// The heading of --log-level, which every command has.
inline constexpr const char* kLoggingHeading = "Logging";

struct Command {
  std::string name;
  std::string summary;
  // The positional arguments and the common flags, which the help lists before the groups.
  std::vector<Flag> flags;
  std::vector<FlagGroup> groups;
  // Owns the flags' targets. An error is printed, and gives exit status 1 (2 for WrongUse).
  std::function<absl::Status()> run;
  // If the user names one of these, it runs instead.
  std::vector<Command> subcommands;
};

// A usage error that the table of flags cannot express, such as two flags that conflict.
absl::Status WrongUse(std::string_view message);
bool IsWrongUse(const absl::Status& status);

// Writes to standard output at once. Fails if the disk is full, for example.
absl::Status Print(std::string_view bytes);

// Parses the arguments, runs the command that they name, and returns the exit status.
int RunCommandLine(const std::vector<Command>& commands, int argc, const char* const* argv);

}  // namespace parley::cli
