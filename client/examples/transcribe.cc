// Prints the words of raw audio (16 kHz, mono, 16 bits) from standard input, as they are heard.
//
//   ffmpeg -i talk.mp3 -f s16le -ar 16000 -ac 1 - | client_example localhost:8001 [MODEL]
#include <cstdint>
#include <cstdio>
#include <iostream>

#include "parley/client/speech.h"

namespace pc = parley::client;

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: " << argv[0] << " HOST:PORT [MODEL] < RAW_AUDIO\n";
    return 2;
  }
  const pc::Client client = pc::Client::Create(argv[1]).value();
  const pc::SpeechModel model = pc::FindSpeechModel(client, argc > 2 ? argv[2] : "").value();

  pc::SpeechOptions options;
  options.sample_rate = 16000;
  options.final_outputs = {"TEXT"};
  options.on_result = [](const pc::SpeechResult& result) {
    if (result.text && !result.last_chunk) std::cerr << "so far: " << *result.text << "\n";
  };
  pc::SpeechStream stream = pc::SpeechStream::Open(client, model, options).value();

  int16_t samples[3200];
  while (const size_t count = std::fread(samples, sizeof(int16_t), std::size(samples), stdin)) {
    if (pc::Status status = stream.Write(samples, count); !status.ok())
      throw pc::StatusError(status);
  }
  std::cout << stream.Finish().value().text.value_or("") << "\n";
  return 0;
} catch (const pc::StatusError& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
