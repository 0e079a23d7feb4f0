#include "speech/families.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "parley/recognizer.h"
#include "speech/conformer/nemotron.h"
#include "speech/conformer/parakeet.h"
#include "speech/kaldi/recognizer.h"
#include "speech/stream/fallback.h"
#include "speech/stream/second_pass.h"
#include "speech/whisper/recognizer.h"

namespace parley {
namespace {

namespace fs = std::filesystem;
using Loaded = absl::StatusOr<std::unique_ptr<Recognizer>>;

// The interface that a family implements. Steps can be a first pass, and spans a second.
enum class Kind { kSteps, kSpans };

struct Family {
  const char* name;
  Kind kind;
  bool (*recognizes)(const fs::path& folder);
  Loaded (*load)(const fs::path& folder, const RecognizerOptions& options, Executor& executor);
};

Loaded LoadKaldiFolder(const fs::path& folder, const RecognizerOptions& options, Executor& pool) {
  auto spec = speech::DescribeFolder(folder, options.kaldi_options, options.confined_to);
  return speech::LoadKaldi(std::move(spec), options, pool);
}

// The first row that recognizes a folder loads it. Kaldi takes all that are left, since its errors
// name the files that a folder lacks.
constexpr std::array kFamilies{
    Family{"Whisper", Kind::kSpans, speech::IsWhisperFolder, speech::LoadWhisper},
    Family{"Parakeet", Kind::kSpans, speech::IsParakeetFolder, speech::LoadParakeet},
    Family{"Nemotron", Kind::kSteps, speech::IsNemotronFolder, speech::LoadNemotron},
    Family{"Kaldi", Kind::kSteps, [](const fs::path&) { return true; }, LoadKaldiFolder},
};
constexpr const Family& kKaldi = kFamilies.back();
static_assert(kKaldi.load == LoadKaldiFolder, "a row after Kaldi's is never reached");

const Family& FamilyOf(const fs::path& folder) {
  return *std::ranges::find_if(kFamilies,
                               [&](const Family& family) { return family.recognizes(folder); });
}

std::string NamesOf(Kind kind) {
  std::string names;
  for (const Family& family : kFamilies) {
    if (family.kind == kind) absl::StrAppend(&names, names.empty() ? "" : " or ", family.name);
  }
  return names;
}

Loaded LoadPasses(absl::FunctionRef<Loaded()> load_first, const RecognizerOptions& options) {
  if (options.second_pass.empty()) return load_first();
  PARLEY_RETURN_IF_ERROR(speech::CheckSecondPass(options.second_pass));
  const Family& family = FamilyOf(options.second_pass);
  PARLEY_ASSIGN_OR_RETURN(auto first, load_first());
  PARLEY_ASSIGN_OR_RETURN(auto second,
                          family.load(options.second_pass, options, WorkerPool::Shared()));
  return speech::WithSecondPass(std::move(first), std::move(second));
}

}  // namespace

std::vector<speech::CheckpointFamily> speech::CheckpointFamilies() {
  std::vector<CheckpointFamily> families;
  for (const Family& family : kFamilies) {
    if (&family != &kKaldi) families.push_back({family.name, family.recognizes});
  }
  return families;
}

absl::Status speech::CheckSecondPass(const fs::path& folder) {
  if (FamilyOf(folder).kind == Kind::kSpans) return absl::OkStatus();
  return Invalid("the second pass, ", folder.string(), ", is no ", NamesOf(Kind::kSpans),
                 " model; name one whose config.json has that model_type");
}

Loaded Recognizer::Load(const fs::path& folder, const RecognizerOptions& options) {
  const Family& family = FamilyOf(folder);
  if (family.kind != Kind::kSteps && !options.second_pass.empty()) {
    return Invalid(
        folder.string(), " is a ", family.name, " model, and only a ", NamesOf(Kind::kSteps),
        " model takes a second pass; name one as the model, or leave out the second pass");
  }
  if (&family != &kKaldi && !options.kaldi_options.empty()) {
    return Invalid(folder.string(), " is a ", family.name, " model, which has no Kaldi option '",
                   options.kaldi_options.begin()->first, "'; leave it out");
  }
  return LoadPasses([&] { return family.load(folder, options, WorkerPool::Shared()); }, options);
}

Loaded Recognizer::WithFallback(const Recognizer& main, const Recognizer& fallback) {
  auto first = speech::SpanModelOf(main);
  auto second = speech::SpanModelOf(fallback);
  if (first == nullptr || second == nullptr || main.info().languages.empty()) {
    return Invalid(
        "a fallback is from a Parakeet model that lists its languages to a Whisper model; pass "
        "those two");
  }
  return speech::MakeSpanRecognizer(speech::WithFallback(std::move(first), std::move(second)),
                                    WorkerPool::Shared());
}

Loaded Recognizer::LoadKaldiFiles(const KaldiFiles& files, const RecognizerOptions& options) {
  const auto spec = speech::DescribeFiles(files, options.kaldi_options, options.confined_to);
  return LoadPasses([&] { return speech::LoadKaldi(spec, options, WorkerPool::Shared()); },
                    options);
}

}  // namespace parley
