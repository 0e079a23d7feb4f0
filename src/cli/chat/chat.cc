#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "cli/chat/chat_loop.h"
#include "cli/chat/conversation.h"
#include "cli/chat/line_reader.h"
#include "cli/commands.h"
#include "cli/common/engine_flags.h"
#include "cli/common/language_flags.h"

namespace parley::cli {
namespace {

constexpr size_t kMaxSchemaBytes = size_t{1} << 20;

struct Settings {
  std::vector<std::string> prompt;
  ConversationOptions conversation;
  std::optional<double> temperature;
  std::vector<std::string> images;
  std::vector<std::string> audio;
  ServerFlags server;
  EngineFlags engine;
  LanguageFlags language;
};

absl::StatusOr<std::vector<std::string>> ReadMedia(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    PARLEY_ASSIGN_OR_RETURN(files.emplace_back(), ReadFile(path, Session::kMaxMediaBytes));
  }
  return files;
}

absl::StatusOr<std::unique_ptr<Conversation>> Open(const Settings& settings) {
  ConversationOptions options = settings.conversation;
  options.temperature = settings.temperature.value_or(kDefaultTemperature);
  std::string& schema = options.json_schema;
  if (!schema.empty() && !absl::StripLeadingAsciiWhitespace(schema).starts_with('{')) {
    const std::string path = schema;
    PARLEY_ASSIGN_OR_RETURN(schema, ReadTextFile(path, kMaxSchemaBytes));
    if (schema.empty()) return absl::InvalidArgumentError(path + ": the schema is empty");
  }
  if (settings.server.has_address()) return OpenRemoteConversation(options, settings.server);
  if (options.model.empty()) options.model = kDefaultLanguageModel;
  PARLEY_RETURN_IF_ERROR(settings.engine.Apply());
  PARLEY_ASSIGN_OR_RETURN(const serving::LlmSettings model_settings,
                          settings.language.Settings(settings.engine));
  return OpenLocalConversation(options, model_settings);
}

absl::Status Chat(const Settings& settings) {
  PARLEY_RETURN_IF_ERROR(settings.server.CheckUse());
  if (settings.server.has_address() &&
      (settings.language.any_given() || settings.engine.tunes_recognizer())) {
    return WrongUse("with --server, the flags of how the model runs belong to `parley serve`");
  }
  Question first{.text = absl::StrJoin(settings.prompt, " ")};
  if (first.text == "-") {
    PARLEY_ASSIGN_OR_RETURN(first.text, ReadStandardInput());
  }
  if (!settings.prompt.empty() && first.text.empty()) return WrongUse("the prompt is empty");
  PARLEY_ASSIGN_OR_RETURN(first.images, ReadMedia(settings.images));
  PARLEY_ASSIGN_OR_RETURN(first.audio, ReadMedia(settings.audio));
  PARLEY_ASSIGN_OR_RETURN(const auto conversation, Open(settings));
  if (settings.prompt.empty()) return RunChatLoop(*conversation, std::move(first));
  return PrintAnswer(*conversation, std::move(first)).status();
}

}  // namespace

Command ChatCommand() {
  auto settings = std::make_shared<Settings>();
  ConversationOptions& conversation = settings->conversation;
  std::vector<Flag> flags = {
      {"PROMPT", "Print one answer to this, and end; - is all of standard input",
       &settings->prompt},
      {"--model",
       absl::StrCat("A folder or a hub name (default: ", kDefaultLanguageModel,
                    "); with --server, a model's name there"),
       &conversation.model, "SOURCE"},
      {"--system", "The system prompt", &conversation.system, "TEXT"},
      {"--image", "A picture for the first message, at <image> or first. May be repeated",
       &settings->images, "FILE"},
      {"--audio", "A recording for the first message, at <audio> or first. May be repeated",
       &settings->audio, "FILE"},
      NumberFlag("--temperature", "0 always takes the likeliest token (default: 0.3)",
                 &settings->temperature, 0, 100),
      NumberFlag("--max-tokens", "The most tokens in an answer", &conversation.max_tokens, 1),
      NumberFlag("--seed", "Makes the answers repeatable", &conversation.seed, 0),
      {"--json-schema", "Answer in JSON that fits this schema: its text, or a file",
       &conversation.json_schema, "SCHEMA"}};
  settings->server.AddTo(flags, "Use a model of `parley serve`, at its gRPC port");
  settings->engine.AddCommonTo(flags);
  settings->language.AddTo(flags);
  return {.name = "chat",
          .summary = "Talk to a language model",
          .flags = std::move(flags),
          .run = [settings] { return Chat(*settings); }};
}

}  // namespace parley::cli
