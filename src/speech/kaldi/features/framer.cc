#include <algorithm>

#include "speech/kaldi/features/feature_model.h"

namespace parley::speech {
namespace {

class Framer final : public FeatureSource {
 public:
  Framer(Framing framing, int dim) : framing_(framing), dim_(dim) {}

  void Accept(std::span<const float> samples) override {
    // A frame's length stays behind, for mirroring at the end.
    const int64_t spent = std::clamp<int64_t>(FirstSample(taken_) - framing_.length - dropped_, 0,
                                              std::ssize(samples_));
    samples_.erase(samples_.begin(), samples_.begin() + spent);
    dropped_ += spent;
    samples_.insert(samples_.end(), samples.begin(), samples.end());
  }

  void Finish() override { finished_ = true; }

  int64_t FramesReady() const override {
    if (finished_ && !framing_.snip_edges) return (Total() + framing_.shift / 2) / framing_.shift;
    const int64_t spare = Total() - FirstSample(0) - framing_.length;
    return spare < 0 ? 0 : 1 + spare / framing_.shift;
  }

  void Take(std::span<float> rows, std::vector<PendingFrame>& pending) override {
    mirrored_.clear();
    for (size_t row = 0; row < rows.size(); row += dim_, ++taken_) {
      const int64_t first = FirstSample(taken_);
      const bool inside = first >= 0 && first + framing_.length <= Total();
      pending.push_back({inside ? &samples_[first - dropped_] : Mirror(first), taken_, &rows[row]});
    }
  }

 private:
  int64_t Total() const { return dropped_ + std::ssize(samples_); }

  int64_t FirstSample(int64_t frame) const {
    return frame * framing_.shift +
           (framing_.snip_edges ? 0 : framing_.shift / 2 - framing_.length / 2);
  }

  const float* Mirror(int64_t first) {
    std::vector<float>& frame = mirrored_.emplace_back();
    for (int64_t i = first; i < first + framing_.length; ++i) {
      int64_t at = i;
      while (at < 0 || at >= Total()) at = at < 0 ? -at - 1 : 2 * Total() - 1 - at;
      frame.push_back(samples_[at - dropped_]);
    }
    return frame.data();
  }

  Framing framing_;
  int dim_;
  std::vector<float> samples_;
  int64_t dropped_ = 0;
  int64_t taken_ = 0;
  bool finished_ = false;
  std::vector<std::vector<float>> mirrored_;
};

}  // namespace

std::unique_ptr<FeatureSource> MakeFramer(Framing framing, int dim) {
  return std::make_unique<Framer>(framing, dim);
}

}  // namespace parley::speech
