#include "speech/whisper/tokens.h"

#include <unicode/uloc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/status_macros.h"

namespace parley::speech::whisper {
namespace {

using transformer::ModelConfig;

std::string Unbracketed(std::string_view spelling) {
  return std::string(absl::StripSuffix(absl::StripPrefix(spelling, "<|"), "|>"));
}

// Whether `name`, in lower case, is the code or an English name of the language.
bool IsNameOf(std::string_view name, const std::string& code) {
  // The names that transformers accepts and ICU spells otherwise.
  constexpr auto kOtherNames =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"bengali", "bn"},
                                                                    {"castilian", "es"},
                                                                    {"flemish", "nl"},
                                                                    {"haitian", "ht"},
                                                                    {"javanese", "jw"},
                                                                    {"letzeburgesch", "lb"},
                                                                    {"mandarin", "zh"},
                                                                    {"maori", "mi"},
                                                                    {"moldavian", "ro"},
                                                                    {"moldovan", "ro"},
                                                                    {"myanmar", "my"},
                                                                    {"nynorsk", "nn"},
                                                                    {"panjabi", "pa"},
                                                                    {"pushto", "ps"},
                                                                    {"sinhalese", "si"},
                                                                    {"tagalog", "tl"},
                                                                    {"valencian", "ca"}});
  if (name == code ||
      std::ranges::count(kOtherNames, std::pair(name, std::string_view(code))) > 0) {
    return true;
  }
  std::array<UChar, 64> english{};
  UErrorCode error = U_ZERO_ERROR;
  const int length =
      uloc_getDisplayLanguage(code.c_str(), "en", english.data(), english.size(), &error);
  return U_SUCCESS(error) &&
         name == absl::AsciiStrToLower(std::string(english.begin(), english.begin() + length));
}

template <typename Predicate>
std::optional<int> FindLanguage(const Tokens& tokens, Predicate matches) {
  const auto found = std::ranges::find_if(tokens.languages, matches);
  if (found == tokens.languages.end()) return std::nullopt;
  return found - tokens.languages.begin();
}

// The older way to save a language and a task, as pairs of a position and a token.
void ReadForcedIds(const ModelConfig& config, const ModelConfig& generation, Tokens& tokens) {
  const std::string key = "forced_decoder_ids";
  const std::vector<int> in_config = config.Integers(key, ModelConfig::kMaxCount);
  const std::vector<int> ids =
      generation.Has(key) ? generation.Integers(key, ModelConfig::kMaxCount) : in_config;
  const auto forced = [&](TokenId token) { return std::ranges::count(ids, token) > 0; };
  const auto language =
      FindLanguage(tokens, [&](const Language& one) { return forced(one.token); });
  // OpenAI's multilingual checkpoints force English in config.json, and fine-tunes inherit that.
  if (ids == in_config && language && tokens.languages[*language].code == "en") return;
  tokens.saved_language = language;
  tokens.saved_translate = forced(tokens.translate_task);
}

// As in transformers, either of `language` and `task` turns forced_decoder_ids off.
void ReadLanguageAndTask(const ModelConfig& config, const ModelConfig& generation, Tokens& tokens) {
  if (!generation.Has("language") && !generation.Has("task")) {
    return ReadForcedIds(config, generation, tokens);
  }
  const std::string task = generation.Text("task", "transcribe");
  tokens.saved_translate = task == "translate";
  if (!tokens.saved_translate && task != "transcribe") {
    generation.Refuse("task", "must be transcribe or translate");
  }
  if (!generation.Has("language")) return;
  const std::string name = Unbracketed(absl::AsciiStrToLower(generation.Text("language", "")));
  tokens.saved_language =
      FindLanguage(tokens, [&](const Language& one) { return IsNameOf(name, one.code); });
  if (!tokens.saved_language) {
    generation.Refuse("language",
                      "must be null, or the name or code of a language in the tokenizer");
  }
}

}  // namespace

absl::StatusOr<Tokens> Tokens::Read(const std::filesystem::path& folder, const ModelConfig& config,
                                    const ModelConfig& generation, int size) {
  Tokens tokens;
  PARLEY_ASSIGN_OR_RETURN(tokens.tokenizer, text::Tokenizer::Load(folder));
  absl::Status status;
  const auto find = [&](const std::string& spelling) {
    const std::optional<TokenId> token = tokens.tokenizer->Find(spelling);
    if (token && *token >= tokens.end && *token < size - 1) return *token;
    status.Update(
        Invalid("the tokenizer in ", folder.string(), " has no ", spelling,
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
    tokens.languages.push_back({Unbracketed(tokens.tokenizer->Bytes(token)), token});
  }
  if (tokens.languages.empty()) tokens.languages.push_back({"en", find("<|en|>")});
  PARLEY_RETURN_IF_ERROR(status);
  if (tokens.multilingual) ReadLanguageAndTask(config, generation, tokens);
  PARLEY_RETURN_IF_ERROR(config.status());
  return tokens;
}

std::vector<TokenId> Tokens::StartSequence(int language, bool translate) const {
  if (!multilingual) return {start};
  return {start, languages[language].token, translate ? translate_task : transcribe_task};
}

}  // namespace parley::speech::whisper
