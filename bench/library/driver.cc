// The work of bench/library/driver.py, through the C++ library.
#include <chrono>
#include <ctime>
#include <iostream>
#include <latch>
#include <span>
#include <thread>

#include "parley/models.h"
#include "parley/transcribe.h"

namespace {

using namespace std::chrono_literals;

constexpr int kRate = 16000;
constexpr int kChunk = kRate / 5;
constexpr int kChunks = 50;

std::vector<std::string> Files(parley::Recognizer& recognizer, std::span<char*> paths) {
  std::vector<parley::Recording> recordings;
  for (const char* path : paths) recordings.push_back(parley::Recording::File(path));
  std::vector<std::string> texts;
  const auto keep = [&](const absl::StatusOr<parley::Transcription>& result) {
    texts.push_back(result.value().text);
    return absl::OkStatus();
  };
  if (!parley::TranscribeMany(recognizer, std::move(recordings), {}, keep).ok()) texts.clear();
  return texts;
}

// One thread sends each chunk when it is due, and does not wait for its result.
std::vector<std::string> Streams(parley::Recognizer& recognizer, std::span<const float> samples) {
  const int count = samples.size() / (kChunks * kChunk);
  std::vector<std::unique_ptr<parley::SpeechStream>> streams(count);
  for (auto& each : streams) {
    each = recognizer.OpenStream({.sample_rate = kRate, .segments = true}).value();
  }
  std::vector<parley::Transcription> heard(count);
  std::latch ended(count * kChunks);
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < count * kChunks; ++turn) {
    std::this_thread::sleep_until(start + turn * 200'000us / count);
    const int stream = turn % count;
    const int number = turn / count;
    const auto chunk = samples.subspan((stream * kChunks + number) * kChunk, kChunk);
    streams[stream]->PushAsync({.samples = {chunk.begin(), chunk.end()},
                                .last = number + 1 == kChunks,
                                .partial = parley::Partial::kText},
                               [&, stream](parley::SpeechStream::Results results) {
                                 for (parley::Transcript& each : results.value()) {
                                   if (each.final) heard[stream].Add({std::move(each)});
                                 }
                                 ended.count_down();
                               });
  }
  ended.wait();
  std::vector<std::string> texts(count);
  for (int i = 0; i < count; ++i) texts[i] = heard[i].text;
  return texts;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: library_driver MODEL files|streams FILE...\n";
    return 2;
  }
  const auto recognizer = parley::LoadRecognizer(argv[1]).value();
  const bool files = argv[2] == std::string_view("files");
  parley::Audio audio;
  if (!files) audio = parley::ReadAudio(parley::Recording::File(argv[3])).value();
  const std::clock_t before = std::clock();
  const auto texts =
      files ? Files(*recognizer, {argv + 3, argv + argc}) : Streams(*recognizer, audio.samples);
  std::cout << static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC << '\n';
  for (const std::string& text : texts) std::cout << text << '\n';
}
