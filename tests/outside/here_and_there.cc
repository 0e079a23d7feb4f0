// Prints the words of 16 kHz audio on standard input twice: from the engine in this process, and
// from a server. Then prints why the speech model is no language model.
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <vector>

#include "parley/client/speech.h"
#include "parley/engine.h"
#include "parley/recognizer.h"

namespace pc = parley::client;

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: here_and_there MODEL_FOLDER HOST:PORT < audio.pcm\n";
    return 2;
  }
  std::vector<int16_t> pcm;
  for (int16_t sample = 0; std::fread(&sample, sizeof(sample), 1, stdin) == 1;) {
    pcm.push_back(sample);
  }

  if (!parley::SetWorkerThreads(1).ok()) return 1;
  const auto recognizer = parley::Recognizer::Load(argv[1]).value();
  const auto here = recognizer->OpenStream({.sample_rate = 16000}).value();
  const auto results = here->Push({.samples = {pcm.begin(), pcm.end()}, .last = true}).value();
  std::cout << results.back().text << '\n';

  const pc::Client client = pc::Client::Create(argv[2]).value();
  pc::SpeechOptions options;
  options.sample_rate = 16000;
  auto there =
      pc::SpeechStream::Open(client, pc::FindSpeechModel(client, "").value(), options).value();
  if (!there.Write(pcm.data(), pcm.size()).ok()) return 1;
  std::cout << there.Finish().value().text.value_or("") << '\n';

  std::cout << parley::Engine::Load(argv[1]).status().message() << '\n';
  return 0;
}
