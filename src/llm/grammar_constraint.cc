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

absl::StatusOr<text::Grammar> Compile(const text::Tokenizer& tokenizer,
                                      const Constraint& constraint) {
  if (const auto* schema = std::get_if<JsonSchema>(&constraint)) {
    return text::Grammar::FromJsonSchema(tokenizer, schema->text);
  }
  if (const auto* regex = std::get_if<Regex>(&constraint)) {
    return text::Grammar::FromRegex(tokenizer, regex->text);
  }
  if (const auto* choice = std::get_if<Choice>(&constraint)) {
    return text::Grammar::FromChoices(tokenizer, choice->texts);
  }
  return text::Grammar::FromLark(tokenizer, std::get<LarkGrammar>(constraint).text);
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<GrammarConstraint>>> MakeConstraints(
    const Model& model, const Constraint& constraint, int count) {
  std::vector<std::unique_ptr<GrammarConstraint>> constraints(count);
  if (const auto* factory = std::get_if<ConstraintFactory>(&constraint)) {
    for (auto& each : constraints) {
      PARLEY_RETURN_IF_ERROR(RunCallback("the constraint's factory", [&] {
        std::unique_ptr<TokenConstraint> made = *factory ? (*factory)() : nullptr;
        if (!made) return absl::InvalidArgumentError("the factory gave no constraint");
        each = std::make_unique<CustomConstraint>(std::move(made));
        return absl::OkStatus();
      }));
    }
  } else if (!std::holds_alternative<std::monostate>(constraint)) {
    PARLEY_ASSIGN_OR_RETURN(const text::Grammar grammar, Compile(*model.tokenizer, constraint));
    for (auto& each : constraints) each = std::make_unique<BuiltInConstraint>(grammar.Start());
  }
  return constraints;
}

}  // namespace parley::llm
