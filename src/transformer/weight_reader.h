// Turns the tensors of a hub checkpoint into weights on a device.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/derived_file.h"
#include "base/executor.h"
#include "nn/device.h"
#include "parley/precision.h"

namespace parley::transformer {

struct Norm {
  nn::Norm op() const { return {weights.get(), epsilon, bias.get()}; }

  std::unique_ptr<nn::Buffer> weights;
  std::unique_ptr<nn::Buffer> bias;
  float epsilon = 0;
};

struct Linear {
  nn::Projection With(nn::PostOp post_op) const { return {{}, matrix.get(), bias.get(), post_op}; }
  nn::Projection After(const Norm& norm, nn::PostOp post_op = nn::PostOp::kStore) const {
    return {norm.op(), matrix.get(), bias.get(), post_op};
  }

  std::unique_ptr<nn::Weights> matrix;
  std::unique_ptr<nn::Buffer> bias;
  size_t bytes = 0;
};

// An fp32 matrix that is computed at load, and not read from a checkpoint.
struct ComputedLinear : Linear {
  // `rows` is [output][input]. `bias_values` may be empty.
  ComputedLinear(const nn::Device& device, std::span<const float> rows, int inputs,
                 std::vector<float> bias_values = {});

  std::vector<std::byte> tiles;
};

struct WeightOptions {
  Precision precision = Precision::kAuto;  // which is int8
  std::filesystem::path cache_dir;         // empty means the user's cache folder
};

struct MatrixOptions {
  // The two sources are a gate and an up projection, interleaved as nn::PostOp describes. Of a
  // single source, the second half is the gate.
  bool gated = false;
  // The fewest bits that the matrix may have, whatever the precision. kCoarseInt8 also replaces
  // int8.
  nn::TileFormat min_format = nn::TileFormat::kInt4;
  // The kernel shape of a convolution, whose weights are [output][input][kernel...]. The matrix's
  // inputs are then [kernel...][input], so that neighbouring frames can be read as one row.
  std::vector<int64_t> kernel;
  bool flattened = false;  // the checkpoint has the inputs and the kernel as one dimension
  float scale = 1;         // of the weights and the bias
  // If not empty, a single source is read as if its row i were the checkpoint's row rows[i].
  std::vector<int> rows;
};

// Holds the data of the matrices, and so must outlive them.
struct WeightStorage {
  // What an operator should know about the weights, for the log.
  std::vector<std::string> Notes() const;

  DerivedFile file;
  Precision precision = Precision::kAuto;  // the one in use
  int64_t parameters = 0;
  size_t bytes = 0;  // of all matrices
};

// A missing or wrong tensor becomes the error of Finish, and reading goes on with null or empty
// values, so that callers need no check after each tensor.
class WeightReader {
 public:
  struct Source {
    std::string name;  // without ".weight" and ".bias", or with a * in place of those words
    int outputs;
  };

  // That the folder has no weights at all is left to Finish too.
  static absl::StatusOr<WeightReader> Open(const std::filesystem::path& folder,
                                           const WeightOptions& options, const nn::Device& device);
  WeightReader(WeightReader&&) noexcept;
  ~WeightReader();

  bool ok() const;
  bool Has(const std::string& tensor) const;
  const nn::Device& device() const;
  // Whether the precision is below fp32.
  bool quantized() const;

  std::vector<float> Values(const std::string& tensor, const std::vector<int64_t>& shape);
  // `offset` is added to the weights.
  Norm RmsNorm(const std::string& name, int size, float epsilon, float offset = 0);
  Norm LayerNorm(const std::string& name, int size, float epsilon);
  // Fuses matrices that share their input. Finish fills `target`, which must not move.
  void Join(Linear& target, const std::vector<Source>& sources, int inputs,
            const MatrixOptions& options = {});

  // Quantized matrices are mapped from the cache, which the first load fills. `kind` tells the
  // entry from others of the same checkpoint.
  absl::StatusOr<WeightStorage> Finish(const std::string& kind, Executor& executor);

 private:
  struct State;

  explicit WeightReader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace parley::transformer
