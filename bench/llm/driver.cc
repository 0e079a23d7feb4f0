// Parley's side of `./dev bench llm`. Answers each line of JSON on standard input with another.
//
//   llm_driver THREADS MODEL fp32|int8|int4 CACHE [DRAFT_MODEL]
#include <chrono>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/worker_pool.h"
#include "llm/runtime/runtime.h"
#include "parley/engine.h"

namespace parley {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<TokenId>;
using std::chrono::steady_clock;

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

DecodeOptions Greedy(int tokens, Speculation speculation) {
  DecodeOptions options;
  options.max_tokens = tokens;
  options.sampling.temperature = 0;
  options.speculation = speculation;
  return options;
}

class Driver {
 public:
  Driver(std::filesystem::path model, EngineOptions options)
      : model_(std::move(model)), options_(std::move(options)) {}

  Json Handle(const Json& request) {
    const std::string op = request.at("op");
    if (op == "load") return Load(request.value("image_tiles", 0));
    if (op == "media") return AskAbout(request.at("file"));
    if (op == "tokenize") {
      return {{"tokens", Must(engine().Tokenize(request.at("text").get<std::string>()))}};
    }
    if (op == "generate") return Generate(request.at("prompts"), request.at("tokens"));
    if (op == "idle") return OpenIdle(request.at("prompts"));
    if (op == "chat") {
      return Chat(request.at("text"), request.at("tokens"), request.at("speculation"));
    }
    if (op == "logits") return WriteLogits(request.at("tokens"), request.at("file"));
    throw std::runtime_error("there is no operation " + op);
  }

 private:
  Engine& engine() {
    if (engine_ == nullptr) engine_ = Must(Engine::Load(model_, options_));
    return *engine_;
  }

  // Only sessions of one owner share tokens, so a run of a new owner starts cold.
  std::string NewOwner() { return std::to_string(++owners_); }

  // Up to a first token, because mapped weights are not read before they are used.
  Json Load(int image_tiles) {
    options_.image_tiles = image_tiles;
    const auto start = steady_clock::now();
    const EngineInfo& info = engine().info();
    Generate({{1}}, 1);
    return {{"seconds", Seconds(steady_clock::now() - start)}, {"weight_bytes", info.weight_bytes}};
  }

  // All prompts arrive together, and each gets exactly this many tokens.
  Json Generate(const std::vector<Tokens>& prompts, int tokens) {
    DecodeOptions options = Greedy(tokens, Speculation::kOff);
    options.ignore_end_tokens = true;
    Engine& loaded = engine();
    const SessionOptions plain{.owner = NewOwner(), .chat_template = false};
    std::vector<std::unique_ptr<Session>> sessions;
    std::vector<Call> calls;
    std::vector<Usage> usages(prompts.size());
    sessions.reserve(prompts.size());
    calls.reserve(prompts.size());

    const auto start = steady_clock::now();
    while (sessions.size() < prompts.size()) sessions.push_back(Must(loaded.OpenSession(plain)));
    for (size_t i = 0; i < prompts.size(); ++i) {
      auto done = [&usage = usages[i]](const absl::StatusOr<Answer>& answer) {
        if (answer.ok()) usage = answer->usage;
      };
      calls.push_back(sessions[i]->GenerateAsync(Part::Tokens(prompts[i]), options, nullptr, done));
    }
    absl::Status status;
    for (const Call& call : calls) status.Update(call.Wait());
    const double seconds = Seconds(steady_clock::now() - start);

    Must(status);
    for (const Usage& usage : usages) {
      if (usage.output_tokens != tokens) throw std::runtime_error("an answer has another length");
    }
    return {{"seconds", seconds}, {"decode_seconds", Seconds(usages.at(0).decode_time)}};
  }

  Json OpenIdle(const std::vector<Tokens>& prompts) {
    for (const Tokens& prompt : prompts) {
      idle_.push_back(Must(engine().OpenSession({.owner = NewOwner(), .chat_template = false})));
      Must(idle_.back()->Generate(Part::Tokens(prompt), Greedy(1, Speculation::kOff)));
    }
    return {{"sessions", idle_.size()}};
  }

  Json Chat(const std::string& text, int tokens, const std::string& speculation) {
    const std::map<std::string, Speculation> kinds = {{"off", Speculation::kOff},
                                                      {"lookup", Speculation::kLookup},
                                                      {"draft", Speculation::kDraft}};
    const auto session = Must(engine().OpenSession({.owner = NewOwner()}));
    const Answer answer = Must(session->Generate(text, Greedy(tokens, kinds.at(speculation))));
    return {{"text", answer.text()},
            {"tokens", answer.usage.output_tokens},
            {"decode_seconds", Seconds(answer.usage.decode_time)},
            {"guessed", answer.usage.guessed_tokens},
            {"accepted", answer.usage.accepted_guesses}};
  }

  // Two sessions of one owner send the file, of which the second finds it in both caches.
  Json AskAbout(const std::string& path) {
    const std::string file = Must(ReadFile(path, Session::kMaxMediaBytes));
    const std::vector parts = {engine().info().takes_audio ? Part::Audio(file) : Part::Image(file),
                               Part::Text("What is this?")};
    const SessionOptions options{.owner = NewOwner()};
    const auto ask = [&] {
      const auto session = Must(engine().OpenSession(options));
      return Must(session->Generate(parts, Greedy(1, Speculation::kOff))).usage;
    };
    const Usage first = ask();
    return {{"prompt_tokens", first.prompt_tokens},
            {"encoder_seconds", Seconds(first.encoder_time)},
            {"first_token_seconds", Seconds(first.time_to_first_token())},
            {"again_seconds", Seconds(ask().time_to_first_token())}};
  }

  // The KL divergence needs whole rows of logits, which only the runtime under the engine gives.
  Json WriteLogits(const Tokens& tokens, const std::string& path) {
    if (runtime_ == nullptr) {
      const EngineOptions options{.precision = options_.precision, .cache_dir = options_.cache_dir};
      runtime_ = Must(llm::LoadRuntime(model_, options, WorkerPool::Shared()));
    }
    std::ofstream file(path, std::ios::binary);
    std::promise<absl::Status> finished;
    std::future<absl::Status> status = finished.get_future();
    llm::Job job;
    job.tokens = tokens;
    job.outputs = tokens.size();
    job.on_logits = [&](int, std::span<float> row) {
      file.write(reinterpret_cast<const char*>(row.data()), row.size_bytes());
    };
    job.done = [finished =
                    std::move(finished)](const absl::StatusOr<llm::JobReport>& report) mutable {
      finished.set_value(report.status());
    };
    runtime_->Submit(std::move(job));
    Must(status.get());
    if (!file.flush()) throw std::runtime_error("cannot write " + path);
    return Json::object();
  }

  std::filesystem::path model_;
  EngineOptions options_;
  std::unique_ptr<Engine> engine_;
  std::shared_ptr<llm::Runtime> runtime_;
  std::vector<std::unique_ptr<Session>> idle_;
  int owners_ = 0;
};

void Run(const std::vector<std::string>& arguments) {
  const std::map<std::string, Precision> precisions = {
      {"fp32", Precision::kFp32}, {"int8", Precision::kInt8}, {"int4", Precision::kInt4}};
  if (arguments.size() < 4 || !precisions.contains(arguments[2])) {
    throw std::runtime_error("usage: llm_driver THREADS MODEL fp32|int8|int4 CACHE [DRAFT_MODEL]");
  }
  Must(SetWorkerThreads(std::stoi(arguments[0])));
  EngineOptions options{.precision = precisions.at(arguments[2]), .cache_dir = arguments[3]};
  if (arguments.size() > 4) options.draft_model = arguments[4];
  Driver driver(arguments[1], options);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << driver.Handle(Json::parse(line)) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace parley

int main(int argc, char** argv) {
  try {
    parley::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
