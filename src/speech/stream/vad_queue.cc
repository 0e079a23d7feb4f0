#include "speech/stream/vad_queue.h"

#include <vector>

#include "speech/stream/driver.h"

namespace parley::speech {

void VadQueue::Launch(WorkClass work_class) {
  executor().Post(work_class, [self = shared_from_this(), work_class] {
    std::vector<VadRequest> batch = self->Take(work_class, kMaxSamples);
    absl::Status status;
    try {
      self->detect_(std::vector<VadInput>(batch.begin(), batch.end()));
    } catch (const std::exception& error) {
      status = RecognitionFailure(error);
    }
    self->End(work_class);
    for (VadRequest& request : batch) std::move(request.done)(status);
  });
}

}  // namespace parley::speech
