// Prints a recording's subtitles, and has a language model route it by calling a tool.
#include <iostream>

#include "parley/chat.h"
#include "parley/models.h"
#include "parley/subtitles.h"
#include "parley/transcribe.h"

namespace {

constexpr const char* kTools = R"([{"type": "function", "function": {"name": "route",
    "parameters": {"type": "object", "additionalProperties": false, "required": ["desk"],
                   "properties": {"desk": {"enum": ["billing", "travel"]}}}}}])";

absl::Status Route(const char* speech_model, const char* language_model, const char* file) {
  const auto recognizer = parley::LoadRecognizer(speech_model);
  if (!recognizer.ok()) return recognizer.status();
  const auto heard = parley::Transcribe(**recognizer, parley::Recording::File(file));
  if (!heard.ok()) return heard.status();
  const auto subtitles = parley::WriteSubtitles(*heard, parley::SubtitleFormat::kSrt);
  if (!subtitles.ok()) return subtitles.status();
  std::cout << *subtitles;

  const auto engine = parley::LoadEngine(language_model);
  if (!engine.ok()) return engine.status();
  const auto tools = parley::ParseTools(kTools);
  if (!tools.ok()) return tools.status();
  const parley::Chat chat{.turns = {{.message = {"user", heard->text}}},
                          .tools = *tools,
                          .call_required = true,
                          .parallel_calls = false};
  const auto answer = parley::AnswerChat(**engine, chat, {.sampling = {.temperature = 0}});
  if (!answer.ok()) return answer.status();
  for (const parley::ToolCall& call : answer->turn.calls)
    std::cout << call.name << ' ' << call.arguments << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: route_call_example SPEECH_MODEL LANGUAGE_MODEL FILE\n";
    return 2;
  }
  const absl::Status status = Route(argv[1], argv[2], argv[3]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
