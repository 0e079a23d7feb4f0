// Prints the utterances of 16-bit mono audio on standard input, each as soon as it ends.
#include <array>
#include <cstdint>
#include <cstdio>
#include <iostream>

#include "absl/strings/numbers.h"
#include "parley/recognizer.h"

namespace {

absl::Status Recognize(const char* model_folder, int sample_rate) {
  const auto recognizer = parley::Recognizer::Load(model_folder);
  if (!recognizer.ok()) return recognizer.status();
  const auto stream = (*recognizer)->OpenStream({.sample_rate = sample_rate, .segments = true});
  if (!stream.ok()) return stream.status();

  std::array<int16_t, 3200> pcm{};
  for (bool last = false; !last;) {
    const size_t count = std::fread(pcm.data(), sizeof(int16_t), pcm.size(), stdin);
    last = count < pcm.size();
    const auto results =
        (*stream)->Push({.samples = {pcm.data(), pcm.data() + count}, .last = last});
    if (!results.ok()) return results.status();
    for (const parley::Transcript& utterance : *results) {
      std::cout << utterance.start << '\t' << utterance.text << '\n' << std::flush;
    }
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  int sample_rate = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &sample_rate)) {
    std::cerr << "usage: recognize_example MODEL_FOLDER SAMPLE_RATE < audio.pcm\n";
    return 2;
  }
  const absl::Status status = Recognize(argv[1], sample_rate);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
