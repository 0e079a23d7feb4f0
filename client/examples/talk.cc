// Talks with a voice model: sends raw audio (16 kHz, mono, 16 bits) from standard input, and prints
// each turn and its answer.
//
//   arecord -q -t raw -f S16_LE -r 16000 | client_talk_example localhost:8001 [MODEL]
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "parley/client/speech.h"

namespace pc = parley::client;

namespace {

// The chunk that ends a turn gets its TEXT, then the answer's pieces, and then a final response.
// Any other chunk gets only a final response, whose TEXT has the words so far.
void Show(const pc::InferResult& result) {
  if (!result.ok()) throw pc::StatusError(result.status());  // which ends the stream
  if (result.Find("text_output") != nullptr) {
    std::cout << result.Strings("text_output").value().at(0) << (result.final() ? "\n" : "");
  } else if (!result.final()) {
    std::cout << "> " << result.Strings("TEXT").value().at(0) << "\n";
  }
  std::cout.flush();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: " << argv[0] << " HOST:PORT [MODEL] < RAW_AUDIO\n";
    return 2;
  }
  const pc::Client client = pc::Client::Create(argv[1]).value();
  const pc::SpeechModel model = pc::FindVoiceModel(client, argc > 2 ? argv[2] : "").value();
  pc::StreamOptions options;
  options.on_response = Show;
  pc::Stream stream = client.StartStream(options).value();

  const uint64_t conversation = pc::NewSequenceId();
  for (bool first = true, last = false; !last; first = false) {
    int16_t samples[1600];
    const size_t count = std::fread(samples, sizeof(int16_t), std::size(samples), stdin);
    last = count < std::size(samples);
    pc::InferRequest request =
        pc::MakeSpeechRequest(model, pc::Buffer::Own(std::vector<float>(samples, samples + count)));
    request.outputs = {"TEXT", "text_output"};
    request.sequence_id = conversation;
    request.sequence_start = first;
    request.sequence_end = last;
    if (first) {
      request.parameters["sample_rate"] = int64_t{16000};
      request.parameters["system"] = std::string("Answer in one sentence.");
      const std::vector<std::string> sampling = {R"({"temperature": 0, "max_tokens": 40})"};
      request.inputs.push_back(pc::Input::Of("sampling_parameters", {1, 1}, sampling));
    }
    if (pc::Status status = stream.Send(request); !status.ok()) throw pc::StatusError(status);
  }
  if (pc::Status status = stream.Finish(); !status.ok()) throw pc::StatusError(status);
  return 0;
} catch (const pc::StatusError& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
