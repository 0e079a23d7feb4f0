// HTTP, and the messages of the protocols that carry live audio.
#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "frontend/console/stream_messages.h"
#include "frontend/http/origins.h"
#include "frontend/http/request_key.h"
#include "frontend/http/request_parser.h"
#include "frontend/http/router.h"
#include "frontend/kserve/compression.h"
#include "frontend/openai/audio/multipart.h"
#include "frontend/openai/audio/recording_options.h"
#include "frontend/openai/realtime/client_event.h"
#include "frontend/vosk/control.h"
#include "frontend/wyoming/events.h"
#include "fuzz/fuzz.h"
#include "serving/triton/parameters.h"

namespace parley::fuzz {
namespace {

namespace openai = frontend::openai;
namespace wyoming = frontend::wyoming;
using frontend::Fields;
using frontend::HttpRequest;
using Texts = std::vector<std::string_view>;

struct Received {
  HttpRequest request;
  std::string body;
};

// Nothing unless a whole request has come.
std::optional<Received> Receive(const Texts& pieces) {
  frontend::RequestParser parser;
  std::string held;
  for (const std::string_view piece : pieces) {
    held += piece;
    std::string_view rest = held;
    // It stops once at the end of the head.
    if (!parser.Read(rest).ok() || !parser.Read(rest).ok()) return std::nullopt;
    if (parser.done()) return Received{parser.request(), parser.body()};
    held.erase(0, held.size() - rest.size());
    Require(held.size() <= frontend::RequestParser::kMaxHeadBytes);
  }
  return std::nullopt;
}

void Route(HttpRequest& request) {
  static const frontend::Router router = [] {
    frontend::Router routes;
    routes.Add("POST", "/v2/models/{model}/versions/{version}/infer", {});
    routes.Add("GET", "/v1/models/{model}", {});
    return routes;
  }();
  std::string methods;
  if (router.Find(request, methods) != nullptr) Require(!request.Capture("model").empty());
  Require(IsJson(router.FormatError(request.path, absl::NotFoundError(request.path), 404)));
}

void CheckOrigin(const HttpRequest& request) {
  static const auto origins = *frontend::Origins::Make({"https://a.test"}, "::1", true, false);
  Fields echoed = origins.Check(request).value_or(Fields());
  if (!echoed.empty()) Require(absl::StartsWithIgnoreCase(echoed[0].second, "https://a.test"));
  if (const auto answer = frontend::Origins::AnswerPreflight(request)) {
    echoed.insert(echoed.end(), answer->headers.begin(), answer->headers.end());
  }
  for (const auto& [name, value] : echoed) Require(value.find_first_of("\r\n") == value.npos);
}

bool ReadRequest(std::string_view input) {
  std::optional<Received> whole = Receive({input});
  const std::optional<Received> cut = Receive(Pieces(input));
  // Where a limit is passed may depend on the cuts.
  if (input.size() < frontend::RequestParser::kMaxHeadBytes) {
    Require(whole.has_value() == cut.has_value());
  }
  if (!whole || !cut) return false;
  HttpRequest& request = whole->request;
  Require(request.method == cut->request.method && request.path == cut->request.path &&
          request.query == cut->request.query && request.headers == cut->request.headers &&
          whole->body == cut->body);
  Require(request.path.starts_with('/'));
  Require(request.content_length.value_or(whole->body.size()) == whole->body.size());
  Route(request);
  CheckOrigin(request);
  Require(frontend::KeyOf(request).size() < input.size());
  frontend::kserve::PreferredCoding(request.Header("accept-encoding"));
  return frontend::kserve::CodingNamed(request.Header("content-encoding")).ok();
}

struct Parts final : openai::MultipartParser::Sink {
  absl::Status OnPart(std::string name) override {
    fields.emplace_back(std::move(name), "");
    return absl::OkStatus();
  }
  absl::Status OnBytes(std::string_view bytes) override {
    Require(!bytes.empty() && !fields.empty());
    fields.back().second += bytes;
    return absl::OkStatus();
  }

  Fields fields;
};

std::optional<Fields> SplitForm(openai::MultipartParser parser, const Texts& pieces) {
  Parts parts;
  for (const std::string_view piece : pieces) {
    if (!parser.Feed(piece, parts).ok()) return std::nullopt;
  }
  return parser.Finish().ok() ? std::optional(parts.fields) : std::nullopt;
}

// The first line is the Content-Type.
bool ReadForm(std::string_view input) {
  const auto parser = openai::MultipartParser::Create(TakeUntil(input, '\n'));
  if (!parser.ok()) return false;
  const std::optional<Fields> fields = SplitForm(*parser, {input});
  Require(fields == SplitForm(*parser, Pieces(input)));
  if (!fields) return false;
  const auto options = openai::ReadRecordingOptions(*fields, openai::Task::kTranscribe);
  if (!options.ok()) return false;
  Require(options->hints.ToOptions().prompt.size() <= StreamOptions::kMaxPromptBytes);
  return true;
}

bool ReadVoskControl(std::string_view input) {
  const auto control = frontend::vosk::ParseControl(input);
  if (!control.ok()) return false;
  const frontend::vosk::Config& config = control->config;
  Require(config.sample_rate.value_or(0) >= 0 && config.alternatives.value_or(0) >= 0);
  return true;
}

// Each event as text, up to the first error.
std::vector<std::string> TakeEvents(const Texts& pieces) {
  constexpr size_t kMaxPayload = 1000;
  std::vector<std::string> events;
  std::string held;
  size_t needed = 0;
  for (const std::string_view piece : pieces) {
    held += piece;
    std::string_view rest = held;
    while (true) {
      const auto taken = wyoming::TakeEvent(rest, kMaxPayload, needed);
      if (!taken.ok()) return events;
      if (!*taken) break;
      const wyoming::Event& event = **taken;
      Require(event.payload.size() <= kMaxPayload);
      Require(event.type != "audio-chunk" || event.format.width * event.format.channels > 0);
      events.push_back(absl::StrCat(event.type, event.name, event.language, event.text,
                                    absl::StrJoin(event.terms, ","), event.payload));
    }
    held.erase(0, held.size() - rest.size());
  }
  return events;
}

bool ReadWyomingEvents(std::string_view input) {
  const std::vector<std::string> events = TakeEvents({input});
  Require(events == TakeEvents(Pieces(input)));
  return !events.empty();
}

bool ReadRealtimeEvent(std::string_view input) {
  openai::ClientEvent event = openai::ParseClientEvent(input);
  Require(event.error.ok() == (event.type != openai::ClientEvent::Type::kInvalid));
  if (!event.error.ok()) return false;
  const auto settings = openai::SessionSettings().With(event.update);
  Require(settings.format.bytes_per_second() > 0);
  for (const auto dialect : {openai::Dialect::kCurrent, openai::Dialect::kBeta}) {
    Require(IsJson(settings.ToJson("id", dialect)));
  }
  Require(settings.ToSetup().options.sample_rate > 0);
  return true;
}

bool ReadConsoleMessage(std::string_view input) {
  auto opening = frontend::ParseStreamOpening(input);
  if (!opening.ok()) return frontend::ParseStreamOp(input).ok();
  Require(opening->sampling_json.empty() || IsJson(opening->sampling_json));
  serving::VoiceInput voice;
  return serving::ReadVoiceParameters(std::move(opening->parameters), true, voice).ok();
}

}  // namespace

std::vector<Target> WebTargets() {
  return {{"http", {{"request", ReadRequest}, {"form", ReadForm}}},
          {"messages",
           {{"vosk", ReadVoskControl},
            {"wyoming", ReadWyomingEvents},
            {"realtime", ReadRealtimeEvent},
            {"console", ReadConsoleMessage}}}};
}

}  // namespace parley::fuzz
