// The one file that includes CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/build_report.h"
#include "cli/common/command.h"
#include "speech/vad/silero_files.h"

namespace parley::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUse = 2;
constexpr const char* kCommonHeading = "Common options";

// CLI11 reads "[a,b]" as a list, but it may be a file's name or JSON. So such an argument gets a
// NUL at its end, which no argument can hold, until it is stored. CLI11 takes them in reverse.
std::vector<std::string> EscapeAndReverse(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    if (argument.ends_with(']')) argument += '\0';
  }
  return arguments;
}

std::string Unescape(const std::string& argument) {
  return argument.substr(0, argument.find('\0'));
}

// The flag's name, and what the help calls its value.
std::pair<std::string, std::string> SplitUsage(const Flag& flag) {
  return absl::StrSplit(flag.usage, ' ');
}

std::string RangeText(const Range& range) {
  return absl::StrFormat("%.10g to %.10g", range.min, range.max);
}

[[noreturn]] void Refuse(const Flag& flag, const std::string& text, std::string_view expected) {
  throw CLI::ValidationError(SplitUsage(flag).first,
                             absl::StrCat("got \"", text, "\", expected ", expected));
}

template <typename Number>
Number ParseNumber(const Flag& flag, const std::string& text) {
  constexpr bool kWhole = std::is_integral_v<Number>;
  Number number = 0;
  bool parsed = false;
  if constexpr (kWhole) {
    parsed = absl::SimpleAtoi(text, &number);
  } else {
    parsed = absl::SimpleAtod(text, &number);
  }
  if (parsed && number >= flag.range.min && number <= flag.range.max) return number;
  Refuse(flag, text, (kWhole ? "a whole number from " : "a number from ") + RangeText(flag.range));
}

std::string ParseText(const Flag& flag, const std::string& text) {
  if (flag.choices.empty()) return text;
  std::string lower = absl::AsciiStrToLower(text);
  if (std::ranges::find(flag.choices, lower) != flag.choices.end()) return lower;
  Refuse(flag, text, absl::StrCat("one of ", absl::StrJoin(flag.choices, ", ")));
}

// Stores one occurrence of a flag.
struct Store {
  const Flag& flag;
  std::string text;

  void operator()(bool* /*set by the parser*/) const {}
  void operator()(int* value) const { *value = ParseNumber<int>(flag, text); }
  void operator()(double* value) const { *value = ParseNumber<double>(flag, text); }
  template <typename Number>
  void operator()(std::optional<Number>* value) const {
    *value = ParseNumber<Number>(flag, text);
  }
  void operator()(std::string* value) const { *value = ParseText(flag, text); }
  void operator()(std::vector<std::string>* value) const {
    value->push_back(ParseText(flag, text));
  }
};

std::string DefaultText(const Flag& flag) {
  if (!flag.default_text.empty()) return flag.default_text;
  if (const auto* on = std::get_if<bool*>(&flag.target); on && **on) {
    return absl::StrCat("on; ", flag.usage, "=false turns it off");
  }
  if (const auto* number = std::get_if<int*>(&flag.target)) {
    if (!flag.usage.ends_with(" BYTES")) return absl::StrCat(**number);
    return absl::StrCat(**number, ", which is ", **number >> 20, " MiB");
  }
  if (const auto* number = std::get_if<double*>(&flag.target)) return absl::StrCat(**number);
  const auto* text = std::get_if<std::string*>(&flag.target);
  return text ? **text : "";
}

std::string HelpText(const Flag& flag, bool repeats) {
  std::vector<std::string> notes;
  if (flag.range.max < Range().max) notes.push_back(RangeText(flag.range));
  if (repeats && flag.usage.starts_with('-')) notes.emplace_back("may be repeated");
  if (const std::string text = DefaultText(flag); !text.empty()) {
    notes.push_back("default: " + text);
  }
  return notes.empty() ? flag.help : absl::StrCat(flag.help, " (", absl::StrJoin(notes, "; "), ")");
}

CLI::Option* AddFlag(const Flag& flag, CLI::App& app) {
  const auto [name, value_name] = SplitUsage(flag);
  const bool repeats = std::holds_alternative<std::vector<std::string>*>(flag.target);
  const std::string help = HelpText(flag, repeats);
  if (const auto* on = std::get_if<bool*>(&flag.target)) return app.add_flag(name, **on, help);
  const auto store_all = [&flag](const CLI::results_t& texts) {
    for (const std::string& text : texts) std::visit(Store{flag, Unescape(text)}, flag.target);
    return true;
  };
  CLI::Option* option = app.add_option(name, CLI::callback_t(store_all), help);
  option->required(flag.required);
  option->type_name(flag.choices.empty() ? value_name : absl::StrJoin(flag.choices, "|"));
  if (repeats) option->take_all();
  if (repeats && option->get_positional()) option->expected(1, -1)->allow_extra_args();
  return option;
}

void AddCommands(const std::vector<Command>& commands, CLI::App& parent, std::string& log_level,
                 const Command*& chosen) {
  parent.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& app = *parent.add_subcommand(command.name, command.summary);
    app.preparse_callback([&chosen, &command](size_t) { chosen = &command; });
    app.get_help_ptr()->group(kCommonHeading);
    for (const Flag& flag : command.flags) AddFlag(flag, app)->group(kCommonHeading);
    for (const FlagGroup& group : command.groups) {
      for (const Flag& flag : group.flags) AddFlag(flag, app)->group(group.heading);
    }
    app.add_option(
           "--log-level", log_level,
           "The least severe messages to write to standard error (default: " + log_level + ")")
        ->check(CLI::IsMember({"debug", "info", "warning", "error"}).description(""))
        ->type_name("debug|info|warning|error")
        ->group(kLoggingHeading);
    AddCommands(command.subcommands, app, log_level, chosen);
  }
}

absl::Status RunCatching(const Command& command) try {
  return command.run();
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

}  // namespace

int RunCommandLine(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App app("Parley: live speech recognition and language models on your own machine", "parley");
  app.set_version_flag("--version", BuildReport);
  app.add_flag_callback(
      "--licenses",
      [] {
        throw CLI::CallForVersion(
            absl::StrCat("Silero VAD, whose weights are built in:\n\n", speech::SileroLicence()),
            0);
      },
      "Print the licences of the weights that are built in, and exit");
  std::string log_level = "info";
  const Command* chosen = nullptr;
  AddCommands(commands, app, log_level, chosen);
  try {
    app.parse(EscapeAndReverse(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUse;
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return kWrongUse;
  }
  SetLogSettings({.info = log_level == "debug" || log_level == "info",
                  .warning = log_level != "error",
                  .verbose_level = log_level == "debug" ? 1U : 0U});
  const absl::Status status = RunCatching(*chosen);
  if (status.ok()) return 0;
  LogError(status.message());
  return IsWrongUse(status) ? kWrongUse : kFailure;
}

}  // namespace parley::cli
