#include "speech/whisper/tokens.h"

#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/status_macros.h"

namespace parley::speech::whisper {

absl::StatusOr<Tokens> Tokens::Read(const std::filesystem::path& folder,
                                    const transformer::ModelConfig& generation, int size) {
  Tokens tokens;
  PARLEY_ASSIGN_OR_RETURN(tokens.tokenizer, text::Tokenizer::Load(folder));
  absl::Status status;
  const auto find = [&](const std::string& spelling) {
    const std::optional<TokenId> token = tokens.tokenizer->Find(spelling);
    if (token && *token >= tokens.end && *token < size - 1) return *token;
    status.Update(
        Invalid((folder / "tokenizer.json").string(), " has no ", spelling,
                " where Whisper has it; use the tokenizer that belongs to the checkpoint"));
    return 0;
  };
  tokens.end = find("<|endoftext|>");
  tokens.start = find("<|startoftranscript|>");
  tokens.translate_task = find("<|translate|>");
  tokens.transcribe_task = find("<|transcribe|>");
  tokens.start_of_previous = find("<|startofprev|>");
  tokens.no_speech =
      find(tokens.tokenizer->Find("<|nospeech|>") ? "<|nospeech|>" : "<|nocaptions|>");
  tokens.no_times = find("<|notimestamps|>");
  tokens.first_time = tokens.no_times + 1;
  tokens.latest_first_tick = generation.Count("max_initial_timestamp_index", 50);
  tokens.suppressed = generation.Integers("suppress_tokens", size - 1);
  std::erase_if(tokens.suppressed, [&](TokenId token) { return !tokens.IsText(token); });

  // Fine-tuned checkpoints often lack the list of languages, so it comes from the tokenizer.
  constexpr int kEnglishOnlySize = 51864;
  tokens.multilingual = generation.Flag("is_multilingual", size != kEnglishOnlySize);
  for (TokenId token = tokens.start + 1; tokens.multilingual && token < tokens.translate_task;
       ++token) {
    const std::string_view spelling = tokens.tokenizer->Bytes(token);
    tokens.languages.push_back(
        {std::string(absl::StripSuffix(absl::StripPrefix(spelling, "<|"), "|>")), token});
  }
  if (tokens.languages.empty()) tokens.languages.push_back({"en", find("<|en|>")});
  PARLEY_RETURN_IF_ERROR(status);
  return tokens;
}

std::vector<TokenId> Tokens::StartSequence(int language, bool translate) const {
  if (!multilingual) return {start};
  return {start, languages[language].token, translate ? translate_task : transcribe_task};
}

}  // namespace parley::speech::whisper
