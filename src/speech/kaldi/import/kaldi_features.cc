#include "speech/kaldi/import/kaldi_features.h"

#include <algorithm>
#include <utility>

namespace parley::speech {
namespace {

// Pitch depends on when it is read, so Kaldi always gets blocks of one size.
constexpr int64_t kBlockFrames = 3;
// Kaldi's pitch tracker keeps 3 KB for every frame that it has seen, so a chain is replaced from
// time to time. The new one starts early enough to have settled.
constexpr int64_t kChainFrames = 1000;
constexpr int64_t kOverlapFrames = 200;

class KaldiFeatureSource final : public FeatureSource {
 public:
  KaldiFeatureSource(std::function<KaldiFeatureChain()> new_chain, int sample_rate, int shift,
                     float dither)
      : new_chain_(std::move(new_chain)),
        sample_rate_(static_cast<float>(sample_rate)),
        shift_(shift),
        dither_(dither),
        chain_(new_chain_()) {}

  void Accept(std::span<const float> samples) override {
    for (const float sample : samples) {
      const int64_t at = first_frame_ * shift_ + std::ssize(samples_);
      samples_.push_back(sample + dither_ * DitherNoise(at / shift_, shift_)[at % shift_]);
    }
    while (std::ssize(samples_) - fed_ >= kBlockFrames * shift_) {
      Feed(kBlockFrames * shift_);
      Collect();
      if (collected_ - first_frame_ >= kChainFrames) ReplaceChain();
    }
  }

  void Finish() override {
    Feed(std::ssize(samples_) - fed_);
    for (kaldi::OnlineBaseFeature* input : chain_.inputs) input->InputFinished();
    Collect();
  }

  int64_t FramesReady() const override { return collected_; }

  void Take(std::span<float> rows, std::vector<PendingFrame>& /*pending*/) override {
    std::copy_n(rows_.begin(), rows.size(), rows.begin());
    rows_.erase(rows_.begin(), rows_.begin() + std::ssize(rows));
  }

 private:
  void Feed(int64_t count) {
    if (count == 0) return;
    const kaldi::SubVector<float> block(&samples_[fed_], static_cast<int>(count));
    for (kaldi::OnlineBaseFeature* input : chain_.inputs)
      input->AcceptWaveform(sample_rate_, block);
    fed_ += count;
  }

  void Collect() {
    int ready = INT32_MAX;
    for (const auto* output : chain_.outputs) ready = std::min(ready, output->NumFramesReady());
    for (; collected_ < first_frame_ + ready; ++collected_) {
      for (kaldi::OnlineFeatureInterface* output : chain_.outputs) {
        rows_.resize(rows_.size() + output->Dim());
        kaldi::SubVector<float> columns(&rows_[rows_.size() - output->Dim()], output->Dim());
        output->GetFrame(static_cast<int>(collected_ - first_frame_), &columns);
      }
    }
  }

  void ReplaceChain() {
    const int64_t dropped = collected_ - kOverlapFrames - first_frame_;
    samples_.erase(samples_.begin(), samples_.begin() + dropped * shift_);
    first_frame_ += dropped;
    chain_ = new_chain_();
    Feed(std::exchange(fed_, 0) - dropped * shift_);
  }

  std::function<KaldiFeatureChain()> new_chain_;
  float sample_rate_;
  int shift_;
  float dither_;
  KaldiFeatureChain chain_;
  int64_t first_frame_ = 0;     // the stream's frame at which the chain began
  std::vector<float> samples_;  // from there on
  int64_t fed_ = 0;
  int64_t collected_ = 0;
  std::vector<float> rows_;
};

}  // namespace

std::unique_ptr<FeatureSource> MakeKaldiFeatureSource(std::function<KaldiFeatureChain()> new_chain,
                                                      int sample_rate, int frame_shift,
                                                      float dither) {
  return std::make_unique<KaldiFeatureSource>(std::move(new_chain), sample_rate, frame_shift,
                                              dither);
}

}  // namespace parley::speech
