// The one file that includes CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/build_report.h"
#include "cli/common/command.h"

namespace parley::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUse = 2;

// CLI11 reads "[a,b]" as a list, but it may be a file's name or JSON. So such an argument gets a
// NUL at its end, which no argument can hold, until it is stored.
std::vector<std::string> GuardedInReverse(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    if (argument.ends_with(']')) argument += '\0';
  }
  return arguments;
}

std::string Unguarded(const std::string& argument) {
  return argument.substr(0, argument.find('\0'));
}

[[noreturn]] void Refuse(const Flag& flag, const std::string& text, std::string_view expected) {
  throw CLI::ValidationError(flag.name, absl::StrCat("got \"", text, "\", expected ", expected));
}

template <typename Number>
Number ParseNumber(const Flag& flag, const std::string& text) {
  const auto [least, greatest] = flag.range.value_or(
      std::pair(std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
  constexpr bool kWhole = std::is_integral_v<Number>;
  Number number = 0;
  bool parsed = false;
  if constexpr (kWhole) {
    parsed = absl::SimpleAtoi(text, &number);
  } else {
    parsed = absl::SimpleAtod(text, &number);
  }
  if (parsed && number >= least && number <= greatest) return number;
  Refuse(flag, text,
         absl::StrCat(kWhole ? "a whole number" : "a number", " from ", static_cast<Number>(least),
                      " to ", static_cast<Number>(greatest)));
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
  template <typename Number>
  void operator()(std::optional<Number>* value) const {
    *value = ParseNumber<Number>(flag, text);
  }
  void operator()(std::string* value) const { *value = ParseText(flag, text); }
  void operator()(std::vector<std::string>* value) const {
    value->push_back(ParseText(flag, text));
  }
};

void AddFlag(const Flag& flag, CLI::App& app) {
  if (const auto* value = std::get_if<bool*>(&flag.value)) {
    app.add_flag(flag.name, **value, flag.help);
    return;
  }
  const auto store_all = [&flag](const CLI::results_t& texts) {
    for (const std::string& text : texts) std::visit(Store{flag, Unguarded(text)}, flag.value);
    return true;
  };
  CLI::Option* option = app.add_option(flag.name, CLI::callback_t(store_all), flag.help);
  option->required(flag.required);
  option->type_name(flag.choices.empty() ? flag.value_name : absl::StrJoin(flag.choices, "|"));
  if (const auto* value = std::get_if<int*>(&flag.value)) {
    option->default_str(absl::StrCat(**value));
  }
  if (const auto* value = std::get_if<std::string*>(&flag.value)) option->default_str(**value);
  if (std::holds_alternative<std::vector<std::string>*>(flag.value)) {
    option->take_all();
    if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
  }
}

void AddCommands(const std::vector<Command>& commands, CLI::App& parent, std::string& log_level,
                 const Command*& chosen) {
  parent.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& app = *parent.add_subcommand(command.name, command.summary);
    app.preparse_callback([&chosen, &command](size_t) { chosen = &command; });
    for (const Flag& flag : command.flags) AddFlag(flag, app);
    app.add_option("--log-level", log_level, "How much to write to standard error")
        ->check(CLI::IsMember({"debug", "info", "warning", "error"}).description(""))
        ->type_name("debug|info|warning|error")
        ->default_str(log_level);
    AddCommands(command.subcommands, app, log_level, chosen);
  }
}

absl::Status RunCatching(const Command& command) {
  try {
    return command.run();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace

int RunCommandLine(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App app("Parley: live speech recognition and language models on your own machine", "parley");
  app.set_version_flag("--version", BuildReport);
  std::string log_level = "info";
  const Command* chosen = nullptr;
  AddCommands(commands, app, log_level, chosen);
  try {
    app.parse(GuardedInReverse(argc, argv));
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
