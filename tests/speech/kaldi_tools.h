// Kaldi's and OpenFst's programs, which are the reference for the engine.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "speech/fixtures.h"
#include "speech/kaldi/features/feature_model.h"
#include "support/temp_dir.h"

namespace parley::test {

struct Matrix {
  int rows() const { return static_cast<int>(values.size()) / width; }
  std::span<const float> Rows(int first, int count) const {
    return std::span(values).subspan(first * width, count * width);
  }

  int width = 1;
  Floats values;
};

// Infinite if the shapes differ or a value is NaN.
float LargestDifference(const Matrix& a, const Matrix& b);

// Our features, with the samples given in pieces of this size.
Matrix ComputeFeatures(const speech::FeatureModel& model, std::span<const float> samples,
                       size_t piece = 4000);

// A path as one word of a command.
std::string Quote(const fs::path& path);
// An entry of a binary archive.
std::string ArchiveEntry(const std::string& key, const Matrix& matrix);

// A folder in which commands run.
class Workshop : public TempDir {
 public:
  // Returns the output. Throws if a program fails.
  std::string Run(const std::string& command) const;
  // For a command that prints a binary archive of one matrix.
  Matrix RunForMatrix(const std::string& command) const;
  // Writes wav.scp, with the key "a".
  void WriteAudio(const Floats& samples, int rate) const;
  // The costs of the best word sequences (as numbers) of each lattice that a command prints.
  std::map<std::string, std::map<std::string, double>> BestSequences(const std::string& command,
                                                                     int count) const;
};

}  // namespace parley::test
