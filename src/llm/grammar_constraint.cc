#include "llm/grammar_constraint.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "llm/call_control.h"
#include "text/grammar.h"

namespace parley::llm {
namespace {

constexpr std::string_view kCallbackName = "the constraint";

class BuiltInConstraint final : public GrammarConstraint {
 public:
  explicit BuiltInConstraint(text::Matcher matcher) : matcher_(std::move(matcher)) {}

  absl::Status FillMask(std::span<uint32_t> mask) override { return matcher_.FillMask(mask); }
  absl::Status Accept(TokenId token) override { return matcher_.Consume(token); }
  absl::StatusOr<std::vector<TokenId>> Forced() override { return matcher_.ForcedTokens(); }
  bool Complete() override { return matcher_.MustStop(); }

 private:
  text::Matcher matcher_;
};

class CustomConstraint final : public GrammarConstraint {
 public:
  explicit CustomConstraint(std::unique_ptr<TokenConstraint> constraint)
      : constraint_(std::move(constraint)) {}

  absl::Status FillMask(std::span<uint32_t> mask) override {
    std::ranges::fill(mask, 0);
    return RunCallback(kCallbackName, [&] { return constraint_->Allow(mask); });
  }
  absl::Status Accept(TokenId token) override {
    return RunCallback(kCallbackName, [&] { return constraint_->Accept(token); });
  }
  absl::StatusOr<std::vector<TokenId>> Forced() override {
    std::vector<TokenId> forced;
    PARLEY_RETURN_IF_ERROR(RunCallback(kCallbackName, [&] {
      forced = constraint_->Forced();
      return absl::OkStatus();
    }));
    return forced;
  }
  bool Complete() override { return false; }

 private:
  std::unique_ptr<TokenConstraint> constraint_;
};

// At the start, the model may choose between the opener and the constraint's text. Where both begin
// alike, as <think> and <tool_call> may, it follows both until they differ.
class AfterReasoning final : public GrammarConstraint {
 public:
  AfterReasoning(std::unique_ptr<GrammarConstraint> text, const ConstraintSource& source,
                 const ReasoningSyntax& syntax, ReasoningSplitter& splitter)
      : text_(std::move(text)), source_(source), syntax_(syntax), splitter_(splitter) {
    if (syntax.expected && splitter.phase() == Phase::kStart) opener_ = syntax.opener_tokens;
  }

  absl::Status FillMask(std::span<uint32_t> mask) override {
    const Phase phase = splitter_.phase();
    if (phase == Phase::kGap) PARLEY_RETURN_IF_ERROR(Restart());
    if (phase == Phase::kReasoning || only_opener_) {
      std::ranges::fill(mask, phase == Phase::kReasoning ? ~0U : 0U);
    } else {
      PARLEY_RETURN_IF_ERROR(text_->FillMask(mask));
    }
    const auto allow = [&](TokenId token) {
      const uint32_t bit = 1U << (token % 32);
      return (std::exchange(mask[token / 32], mask[token / 32] | bit) & bit) != 0;
    };
    if (!opener_.empty()) text_allows_opener_ = allow(opener_.front());
    if (InGap()) std::ranges::for_each(syntax_.blank_tokens, allow);
    return absl::OkStatus();
  }

  absl::Status Accept(TokenId token) override {
    if (splitter_.phase() == Phase::kReasoning) return absl::OkStatus();
    if (InGap() && std::ranges::count(syntax_.blank_tokens, token) > 0) {
      ++blanks_;
      return absl::OkStatus();
    }
    if (splitter_.phase() == Phase::kGap) splitter_.BeginText();
    if (!opener_.empty() && token == opener_.front()) {
      opener_ = opener_.subspan(1);
      only_opener_ = !text_allows_opener_ || opener_.empty();
      if (only_opener_) return absl::OkStatus();
    } else {
      opener_ = {};
    }
    begun_ = true;
    return text_->Accept(token);
  }

  absl::StatusOr<std::vector<TokenId>> Forced() override {
    if (!InText() || !opener_.empty()) return std::vector<TokenId>();
    PARLEY_ASSIGN_OR_RETURN(std::vector<TokenId> forced, text_->Forced());
    // What a constraint dictates is text, even if it spells the opener.
    if (!forced.empty()) splitter_.BeginText();
    return forced;
  }

  bool Complete() override { return InText() && text_->Complete(); }

 private:
  using Phase = ReasoningSplitter::Phase;
  static constexpr int kMaxBlankTokens = 2;

  bool InGap() const { return splitter_.phase() == Phase::kGap && blanks_ < kMaxBlankTokens; }
  bool InText() const {
    return !only_opener_ && splitter_.phase() != Phase::kReasoning &&
           splitter_.phase() != Phase::kGap;
  }

  absl::Status Restart() {
    only_opener_ = false;
    if (std::exchange(begun_, false)) {
      PARLEY_ASSIGN_OR_RETURN(text_, source_());
    }
    return absl::OkStatus();
  }

  std::unique_ptr<GrammarConstraint> text_;
  const ConstraintSource& source_;
  const ReasoningSyntax& syntax_;
  ReasoningSplitter& splitter_;
  std::span<const TokenId> opener_;  // its remaining tokens, while the answer follows it
  bool text_allows_opener_ = false;  // that is, its next token
  bool only_opener_ = false;         // the text's constraint has dropped out
  bool begun_ = false;               // the text's constraint has taken a token
  int blanks_ = 0;
};

absl::StatusOr<text::Grammar> Compile(const text::Tokenizer& tokenizer,
                                      const Constraint& constraint) {
  if (const auto* schema = std::get_if<JsonSchema>(&constraint)) {
    return text::Grammar::FromJsonSchema(tokenizer, schema->text, schema->strict);
  }
  if (const auto* regex = std::get_if<Regex>(&constraint)) {
    return text::Grammar::FromRegex(tokenizer, regex->text);
  }
  if (const auto* choice = std::get_if<Choice>(&constraint)) {
    return text::Grammar::FromChoices(tokenizer, choice->texts);
  }
  const auto& lark = std::get<LarkGrammar>(constraint);
  std::vector<text::Schema> schemas;
  schemas.reserve(lark.schemas.size());
  for (const JsonSchema& schema : lark.schemas) schemas.push_back({schema.text, schema.strict});
  return text::Grammar::FromLark(tokenizer, lark.text, schemas);
}

}  // namespace

absl::StatusOr<ConstraintSource> CompileConstraint(const Model& model,
                                                   const Constraint& constraint) {
  using Made = absl::StatusOr<std::unique_ptr<GrammarConstraint>>;
  if (std::holds_alternative<std::monostate>(constraint)) return ConstraintSource();
  if (const auto* factory = std::get_if<ConstraintFactory>(&constraint)) {
    return [factory]() -> Made {
      std::unique_ptr<TokenConstraint> made;
      PARLEY_RETURN_IF_ERROR(RunCallback("the constraint's factory", [&] {
        if (*factory) made = (*factory)();
        return made ? absl::OkStatus()
                    : absl::InvalidArgumentError("the factory gave no constraint");
      }));
      return std::make_unique<CustomConstraint>(std::move(made));
    };
  }
  PARLEY_ASSIGN_OR_RETURN(const text::Grammar grammar, Compile(*model.tokenizer, constraint));
  return [grammar]() -> Made { return std::make_unique<BuiltInConstraint>(grammar.Start()); };
}

absl::StatusOr<std::unique_ptr<GrammarConstraint>> ConstrainText(const ConstraintSource& source,
                                                                 const ReasoningSyntax& syntax,
                                                                 ReasoningSplitter& splitter) {
  PARLEY_ASSIGN_OR_RETURN(std::unique_ptr<GrammarConstraint> text, source());
  return std::make_unique<AfterReasoning>(std::move(text), source, syntax, splitter);
}

}  // namespace parley::llm
