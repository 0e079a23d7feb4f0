// A user of the client whom tests/e2e/server/test_replicas.py directs, a line at a time.
//
//   replica_driver ADDRESS whole|segments    A SpeechStream that reconnects
//   replica_driver ADDRESS unary             A sequence of unary calls
//   replica_driver ADDRESS session|plain|fragile   Sessions; the last do not reconnect
//
// Each line of input gets one of output. The causes of reconnecting go to standard error.
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>

#include "parley/client/session.h"
#include "parley/client/speech.h"

namespace parley::client {
namespace {

void Check(const Status& status) {
  if (!status.ok()) throw StatusError(status);
}

ReconnectOptions Reconnecting() {
  ReconnectOptions options;
  options.on_attempt = [](const Status& cause) { std::cerr << "attempt: " << cause << "\n"; };
  return options;
}

// A line names a file of floats, and an empty one ends the recording.
SpeechChunk ReadChunk() {
  std::string path;
  std::getline(std::cin, path);
  std::ifstream file(path, std::ios::binary);
  return {Buffer::Own(std::string(std::istreambuf_iterator<char>(file), {})), path.empty()};
}

// Prints a list of each chunk's results.
void RunStream(const Client& client, bool segments) {
  std::string results;
  std::shared_ptr<std::promise<Status>> answered;
  SpeechOptions options;
  options.sample_rate = 16000;
  options.parameters["segments"] = segments;
  options.partial_outputs = options.final_outputs = {"RESULT"};
  options.reconnect = Reconnecting();
  options.on_result = [&](const SpeechResult& result) {
    if (result.json) results += (results.empty() ? "" : ",") + *result.json;
    if (result.chunk_done) std::exchange(answered, nullptr)->set_value(result.status);
  };
  options.on_end = [&](const Status& status) {
    if (answered && !status.ok()) answered->set_value(status);
  };
  SpeechStream stream =
      SpeechStream::Open(client, FindSpeechModel(client).value(), options).value();
  for (SpeechChunk chunk; !chunk.last;) {
    chunk = ReadChunk();
    answered = std::make_shared<std::promise<Status>>();
    std::future<Status> status = answered->get_future();
    Check(stream.Push(chunk));
    Check(status.get());
    std::cout << "[" << std::exchange(results, "") << "]\n";
  }
  Check(stream.Finish().status());
}

void RunUnary(const Client& client) {
  const SpeechModel model = FindSpeechModel(client).value();
  const uint64_t id = NewSequenceId();
  bool first = true;
  for (SpeechChunk chunk; !chunk.last;) {
    chunk = ReadChunk();
    InferRequest request = MakeSpeechRequest(model, chunk.samples);
    request.sequence_id = id;
    request.sequence_start = std::exchange(first, false);
    request.sequence_end = chunk.last;
    std::cout << "[" << client.Infer(request).Strings("RESULT").value().front() << "]\n";
  }
}

// A line is a command and its text. It prints RESULT.
void RunSession(const Client& client, const std::string& kind) {
  using Op = SessionRequest::Op;
  SessionOptions options;
  if (kind == "plain") options.use_template = false;
  if (kind != "plain") options.system = "Be brief.";
  if (kind != "fragile") options.reconnect = Reconnecting();
  Session session = Session::Open(client, FindLanguageModel(client).value(), options).value();
  for (std::string command, text; std::cin >> command && std::getline(std::cin, text);) {
    text.erase(0, 1);
    SessionRequest request;
    request.op = Op::kStatus;
    if (command == "clone") session = session.Clone(client).value();
    if (command == "checkpoint") request = {Op::kCheckpoint};
    if (command == "rewind") request = {Op::kRewind};
    if (command == "score") request = {Op::kScore, text};
    if (command == "generate" || command == "mute") request = {Op::kGenerate, text};
    if (command == "mute") request.sampling.stop = request.sampling.choice = {"Hush"};
    request.label = text;
    request.targets = {"Yes."};
    request.sampling.max_tokens = 8;
    request.sampling.temperature = 0;
    std::cout << session.Run(request).value().json << "\n";
  }
  Check(session.Close());
}

}  // namespace
}  // namespace parley::client

int main(int argc, char** argv) try {
  namespace pc = parley::client;
  if (argc != 3) throw std::runtime_error("usage: replica_driver ADDRESS KIND");
  const pc::Client client = pc::Client::Create(argv[1]).value();
  const std::string kind = argv[2];
  if (kind == "whole" || kind == "segments") {
    pc::RunStream(client, kind == "segments");
  } else if (kind == "unary") {
    pc::RunUnary(client);
  } else {
    pc::RunSession(client, kind);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
