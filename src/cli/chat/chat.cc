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
  ConversationOptions conversation{.temperature = kDefaultTemperature};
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
  UserMessage first{.text = absl::StrJoin(settings.prompt, " ")};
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
      {"PROMPT", &settings->prompt,
       "Print one answer to this and exit; - reads it from standard input",
       "a chat, with a message on each line"},
      {"--model SOURCE", &conversation.model,
       "A model's folder or Hugging Face name; with --server, a language model's name there",
       absl::StrCat(kDefaultLanguageModel, ", or the server's only language model")},
      SystemPromptFlag(&conversation.system),
      TemperatureFlag(&conversation.temperature),
      MaxTokensFlag(&conversation.max_tokens),
      {"--seed N", &conversation.seed, Range{0},
       "The sampling seed, which makes answers repeatable", "random"},
      {"--json-schema SCHEMA", &conversation.json_schema,
       "Make every answer JSON that fits this schema, given as text or as a file"},
      {"--reasoning-effort EFFORT", &conversation.reasoning_effort,
       "How much a reasoning model thinks: none, or a level such as low or high. Its reasoning "
       "goes to standard error",
       "the chat template's"},
      {"--image FILE", &settings->images,
       "An image for the first message, at <image> or before the text, if the model takes images"},
      {"--audio FILE", &settings->audio,
       "A clip for the first message, at <audio> or before the text, if the model takes audio"},
      settings->server.AddressFlag(
          "Use a model of `parley serve`, at its gRPC port, instead of loading one")};
  return {.name = "chat",
          .summary = "Talk to a language model",
          .flags = std::move(flags),
          .groups = {settings->engine.HardwareGroup(), settings->language.ModelGroup(),
                     settings->language.MediaGroup(), settings->server.AccessGroup()},
          .run = [settings] { return Chat(*settings); }};
}

}  // namespace parley::cli
