// Streams the answer to a question, and then asks for a verdict in JSON and takes that back.
#include <iostream>

#include "parley/models.h"

namespace {

absl::Status Converse(const char* model, const char* question) {
  const auto engine = parley::LoadEngine(model);
  if (!engine.ok()) return engine.status();
  const auto opened = (*engine)->OpenSession({.messages = {{"system", "Be brief."}}});
  if (!opened.ok()) return opened.status();
  parley::Session& session = **opened;

  const auto answer = session.Generate(
      question, {.max_tokens = 40, .sampling = {.temperature = 0}},
      [](const parley::Candidate& piece) { std::cout << piece.text << std::flush; });
  if (!answer.ok()) return answer.status();

  if (const auto saved = session.Checkpoint("answered"); !saved.ok()) return saved.status();
  const parley::JsonSchema schema{R"({"type": "object", "additionalProperties": false,
      "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]})"};
  const auto verdict = session.Generate("Are you sure?", {.constraint = schema});
  if (!verdict.ok()) return verdict.status();
  std::cout << '\n' << verdict->text() << '\n';
  return session.Rewind("answered").status();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: converse_example MODEL QUESTION\n";
    return 2;
  }
  const absl::Status status = Converse(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
