#include "speech/kaldi/import/acoustic_import.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "hmm/transition-model.h"
#include "nnet3/am-nnet-simple.h"
#include "nnet3/nnet-utils.h"
#include "speech/kaldi/import/descriptor.h"
#include "speech/kaldi/import/guard.h"
#include "speech/kaldi/import/network_import.h"
#include "speech/kaldi/network/planned_network.h"

namespace parley::speech {
namespace {

namespace nnet3 = kaldi::nnet3;

// Longer steps would gain no speed, and would outrun the frames that i-vectors can revise.
constexpr int kMaxStepFrames = 100;

absl::StatusOr<std::map<int, PhoneRole>> ReadPhoneRoles(const std::filesystem::path& path) {
  static const std::map<std::string_view, PhoneRole> kRoles = {
      {"nonword", PhoneRole::kNonWord},
      {"begin", PhoneRole::kBegin},
      {"internal", PhoneRole::kInternal},
      {"end", PhoneRole::kEnd},
      {"singleton", PhoneRole::kWholeWord}};
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadTextLines(path, 1 << 20));
  std::map<int, PhoneRole> roles;
  for (const TextLine& line : lines) {
    const std::pair<std::string_view, std::string_view> fields =
        absl::StrSplit(line.text, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    int phone = 0;
    if (!absl::SimpleAtoi(fields.first, &phone) || !kRoles.contains(fields.second)) {
      return Invalid(path.string(), " line ", line.number,
                     ": write a phone's number and nonword, begin, internal, end or singleton");
    }
    roles[phone] = kRoles.at(fields.second);
  }
  return roles;
}

absl::StatusOr<Transitions> ListTransitions(const kaldi::TransitionModel& model,
                                            const ModelSpec& spec) {
  if (model.NumPdfs() >= 1 << ArcLabels::kPdfBits ||
      model.NumTransitionIds() >= 1 << ArcLabels::kTransitionBits) {
    return Invalid(spec.acoustic_model.string(), " is too large: the limits are ",
                   1 << ArcLabels::kPdfBits, " pdfs and ", 1 << ArcLabels::kTransitionBits,
                   " transition ids");
  }
  std::map<int, PhoneRole> roles;
  if (!spec.word_boundaries.empty()) {
    PARLEY_ASSIGN_OR_RETURN(roles, ReadPhoneRoles(spec.word_boundaries));
  }
  Transitions transitions(1);
  for (int id = 1; id <= model.NumTransitionIds(); ++id) {
    const int phone = model.TransitionIdToPhone(id);
    const PhoneRole role = roles[phone];
    if (role == PhoneRole::kUnknown && !spec.word_boundaries.empty()) {
      return Mismatch(spec.word_boundaries, absl::StrCat("it lacks phone ", phone));
    }
    // Kaldi's recipes number the plain silence 1.
    const bool silence = spec.silence_phones.empty()
                             ? phone == 1 || role == PhoneRole::kNonWord
                             : std::ranges::count(spec.silence_phones, phone) > 0;
    transitions.push_back({model.TransitionIdToPdf(id), phone, model.IsSelfLoop(id),
                           model.IsFinal(id), silence, role});
  }
  return transitions;
}

NetworkOptions Complete(NetworkOptions options, const nnet3::AmNnetSimple& network) {
  const bool chain = network.Priors().Dim() == 0;
  if (options.acoustic_scale == 0) options.acoustic_scale = chain ? 1 : 0.1F;
  if (options.subsampling == 0) options.subsampling = chain ? 3 : 1;
  const int frames = std::min(options.frames_per_chunk, kMaxStepFrames);
  options.frames_per_chunk =
      (frames + options.subsampling - 1) / options.subsampling * options.subsampling;
  return options;
}

}  // namespace

absl::StatusOr<AcousticModel> ImportAcousticModel(const ModelSpec& spec, nn::WeightType type,
                                                  const nn::Device& device) {
  auto transition_model = std::make_shared<kaldi::TransitionModel>();
  auto network = std::make_unique<nnet3::AmNnetSimple>();
  PARLEY_RETURN_IF_ERROR(ReadWithKaldi(spec.acoustic_model, [&](std::istream& in) {
    const bool binary = ReadKaldiHeader(in);
    transition_model->Read(in, binary);
    RequireWholeObject(in);
    network->Read(in, binary);
    nnet3::SetBatchnormTestMode(true, &network->GetNnet());
    nnet3::SetDropoutTestMode(true, &network->GetNnet());
  }));
  const int outputs = network->GetNnet().OutputDim("output");
  const int priors = network->Priors().Dim();
  if (outputs != transition_model->NumPdfs() || (priors != 0 && priors != outputs)) {
    return Mismatch(spec.acoustic_model,
                    absl::StrCat("its network has ", outputs, " outputs and ", priors,
                                 " priors for ", transition_model->NumPdfs(), " pdfs"));
  }

  const NetworkOptions options = Complete(spec.network, *network);
  AcousticModel model{.transition_model = transition_model,
                      .acoustic_scale = options.acoustic_scale};
  PARLEY_ASSIGN_OR_RETURN(model.transitions, ListTransitions(*transition_model, spec));
  Plan plan;
  PARLEY_RETURN_IF_ERROR(GuardKaldi("cannot compile " + spec.acoustic_model.string(), [&] {
    try {
      plan = ImportPlan(*network, options.acoustic_scale);
      network.reset();
    } catch (const NotPlannable& part) {
      model.unplannable = part.what();
      model.network = MakeLoopedNetwork(std::move(network), options);
    }
  }));
  if (model.network == nullptr) {
    model.network = MakePlannedNetwork(std::move(plan), options.frames_per_chunk,
                                       options.subsampling, type, device);
  }
  return model;
}

}  // namespace parley::speech
