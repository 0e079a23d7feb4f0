#include "text/grammar.h"

#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "text/handles.h"

namespace parley::text {
namespace {

constexpr int kJsonSchema = 0;
constexpr int kRegex = 1;
constexpr int kLark = 2;

void AppendLarkString(std::string_view text, std::string& lark) {
  lark += '"';
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F || c == '"' || c == '\\') {
      absl::StrAppendFormat(&lark, "\\u%04x", byte);
    } else {
      lark += c;
    }
  }
  lark += '"';
}

}  // namespace

struct Matcher::Handle {
  explicit Handle(ParleyMatcher* owned) : matcher(owned) {}
  Owned<ParleyMatcher, parley_matcher_free> matcher;
};

Matcher::Matcher(std::unique_ptr<Handle> handle) : handle_(std::move(handle)) {}
Matcher::Matcher(Matcher&&) noexcept = default;
Matcher& Matcher::operator=(Matcher&&) noexcept = default;
Matcher::~Matcher() = default;

Matcher Matcher::Clone() const {
  return Matcher(std::make_unique<Handle>(parley_matcher_clone(handle_->matcher.get())));
}

absl::Status Matcher::FillMask(std::span<uint32_t> mask) {
  Output out;
  return out.Check(
      parley_matcher_mask(handle_->matcher.get(), mask.data(), mask.size(), out.get()));
}

absl::Status Matcher::Consume(TokenId id) {
  Output out;
  return out.Check(
      parley_matcher_consume(handle_->matcher.get(), static_cast<uint32_t>(id), out.get()));
}

absl::StatusOr<std::vector<TokenId>> Matcher::ForcedTokens() {
  Output out;
  PARLEY_RETURN_IF_ERROR(out.Check(parley_matcher_forced(handle_->matcher.get(), out.get())));
  return out.array<TokenId>();
}

bool Matcher::IsAccepting() { return parley_matcher_accepts(handle_->matcher.get()); }

bool Matcher::MustStop() { return parley_matcher_must_stop(handle_->matcher.get()); }

absl::StatusOr<Grammar> Grammar::FromJsonSchema(const Tokenizer& tokenizer, std::string_view schema,
                                                bool strict) {
  PARLEY_RETURN_IF_ERROR(CheckSize("the JSON Schema", schema.size(), kMaxGrammarBytes));
  return Compile(tokenizer, kJsonSchema, "", std::array{Schema{schema, strict}});
}

absl::StatusOr<Grammar> Grammar::FromRegex(const Tokenizer& tokenizer, std::string_view regex) {
  PARLEY_RETURN_IF_ERROR(CheckSize("the regex", regex.size(), kMaxGrammarBytes));
  return Compile(tokenizer, kRegex, regex);
}

absl::StatusOr<Grammar> Grammar::FromChoices(const Tokenizer& tokenizer,
                                             std::span<const std::string> choices) {
  if (choices.empty()) return absl::InvalidArgumentError("there are no choices; give at least one");
  size_t bytes = 0;
  for (const std::string& choice : choices) {
    if (choice.empty()) return absl::InvalidArgumentError("a choice is empty; give it some text");
    bytes += choice.size();
  }
  PARLEY_RETURN_IF_ERROR(CheckSize("the list of choices", bytes, kMaxGrammarBytes));
  // As one terminal, the choices are an automaton and cost the parser nothing.
  std::string lark = "start: CHOICE\nCHOICE: ";
  for (const std::string& choice : choices) {
    if (&choice != choices.data()) lark += " | ";
    AppendLarkString(choice, lark);
  }
  return Compile(tokenizer, kLark, lark);
}

absl::StatusOr<Grammar> Grammar::FromLark(const Tokenizer& tokenizer, std::string_view lark,
                                          std::span<const Schema> schemas) {
  size_t bytes = lark.size();
  for (const Schema& schema : schemas) bytes += schema.text.size();
  PARLEY_RETURN_IF_ERROR(CheckSize("the grammar", bytes, kMaxGrammarBytes));
  return Compile(tokenizer, kLark, lark, schemas);
}

absl::StatusOr<Grammar> Grammar::Compile(const Tokenizer& tokenizer, int kind,
                                         std::string_view source, std::span<const Schema> schemas) {
  std::vector<ParleySchema> views;
  for (const Schema& schema : schemas) views.push_back({SliceOf(schema.text), schema.strict});
  ParleyMatcher* made = nullptr;
  Output out;
  PARLEY_RETURN_IF_ERROR(
      out.Check(parley_matcher_new(tokenizer.handle_->tokenizer.get(), kind, SliceOf(source),
                                   {views.data(), views.size()}, &made, out.get())));
  Grammar grammar;
  grammar.start_ =
      std::make_shared<const Matcher>(Matcher(std::make_unique<Matcher::Handle>(made)));
  return grammar;
}

}  // namespace parley::text
