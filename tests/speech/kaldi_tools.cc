#include "speech/kaldi_tools.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "support/status.h"

namespace parley::test {
namespace {

template <typename T>
std::string Bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

float LargestDifference(const Matrix& a, const Matrix& b) {
  if (a.width != b.width || a.values.size() != b.values.size()) return INFINITY;
  float largest = 0;
  for (size_t i = 0; i < a.values.size(); ++i) {
    const float difference = std::abs(a.values[i] - b.values[i]);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

Matrix ComputeFeatures(const speech::FeatureModel& model, std::span<const float> samples,
                       size_t piece) {
  const auto source = model.new_source();
  Matrix features{model.dim};
  Floats scratch;
  const auto take = [&] {
    const size_t taken = features.values.size();
    features.values.resize(source->FramesReady() * model.dim);
    std::vector<speech::PendingFrame> jobs;
    source->Take(std::span(features.values).subspan(taken), jobs);
    if (model.spectrum) model.spectrum->Compute(jobs, scratch);
  };
  for (size_t at = 0; at < samples.size(); at += piece) {
    source->Accept(samples.subspan(at, std::min(piece, samples.size() - at)));
    take();
  }
  source->Finish();
  take();
  return features;
}

std::string Quote(const fs::path& path) {
  return "'" + absl::StrReplaceAll(path.string(), {{"'", "'\\''"}}) + "'";
}

std::string ArchiveEntry(const std::string& key, const Matrix& matrix) {
  return absl::StrCat(key, " ", Bytes('\0'), "BFM \4", Bytes(matrix.rows()), "\4",
                      Bytes(matrix.width),
                      std::string_view(reinterpret_cast<const char*>(matrix.values.data()),
                                       matrix.values.size() * sizeof(float)));
}

std::string Workshop::Run(const std::string& command) const {
  const std::string script =
      absl::StrCat("set -eo pipefail; export OPENBLAS_NUM_THREADS=1; cd ", Quote(path()),
                   "; exec >.out 2>.log </dev/null; ", command);
  const std::array<const char*, 4> arguments = {"bash", "-c", script.c_str(), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawnp(&child, "bash", nullptr, nullptr, const_cast<char**>(arguments.data()),
                   environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    throw std::runtime_error(command + "\n" + ReadFile(path() / ".log", 1 << 20).value_or(""));
  }
  return Must(ReadFile(path() / ".out", 1 << 30));
}

Matrix Workshop::RunForMatrix(const std::string& command) const {
  const std::string archive = Run(command);
  const size_t header = archive.find("BFM ");
  if (header == std::string::npos) throw std::runtime_error("no matrix from " + command);
  const std::string data = archive.substr(header + 14);
  Matrix matrix{.values = Floats(data.size() / sizeof(float))};
  std::memcpy(&matrix.width, &archive[header + 10], sizeof(int));
  std::memcpy(matrix.values.data(), data.data(), matrix.values.size() * sizeof(float));
  return matrix;
}

void Workshop::WriteAudio(const Floats& samples, int rate) const {
  const auto size = static_cast<int>(2 * samples.size());
  std::string wav = absl::StrCat("RIFF", Bytes(36 + size), "WAVEfmt ", Bytes(16), Bytes<int16_t>(1),
                                 Bytes<int16_t>(1), Bytes(rate), Bytes(2 * rate), Bytes<int16_t>(2),
                                 Bytes<int16_t>(16), "data", Bytes(size));
  for (const float sample : samples) wav += Bytes(static_cast<int16_t>(sample));
  Write("a.wav", wav);
  Write("wav.scp", "a a.wav\n");
}

std::map<std::string, std::map<std::string, double>> Workshop::BestSequences(
    const std::string& command, int count) const {
  std::istringstream lines(Run(absl::StrCat(
      command, " | lattice-to-nbest --n=", count, " ark:- ark:- | nbest-to-linear ark:- ",
      "ark:/dev/null ark,t:words ark,t:graph ark,t:acoustic; paste graph acoustic words")));
  std::map<std::string, std::map<std::string, double>> sequences;
  std::string key;
  std::string words;
  double graph = 0;
  double acoustic = 0;
  while (lines >> key >> graph >> key >> acoustic >> key && std::getline(lines, words)) {
    sequences[key.substr(0, key.rfind('-'))].emplace(words, graph + acoustic);
  }
  return sequences;
}

}  // namespace parley::test
