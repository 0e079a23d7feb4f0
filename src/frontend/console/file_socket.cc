// The WebSocket /parley/file, by which the console has a file transcribed.
//
// After an opening as on /parley/stream come the file's pieces. Each {"op":"sound"} then gets the
// next piece of its sound, until a reply has the duration. {"op":"end"} gets the results.
//
// The page plays that sound instead of the file, so that its times are the words' own. A browser
// seeks in an MP3 by an estimate, may pick another track, and knows fewer formats.
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/common/models.h"
#include "frontend/common/uploads.h"
#include "frontend/console/routes.h"
#include "frontend/console/stream_messages.h"
#include "media/audio_reader.h"
#include "media/audio_writer.h"
#include "media/resampler.h"
#include "serving/triton/parameters.h"
#include "serving/triton/results.h"

namespace parley::frontend {
namespace {

constexpr const char* kFile = "file";
constexpr int kSoundRate = 16000;
constexpr size_t kSoundPieceFrames = 1 << 18;

// The file, and how far its sound has been read. A worker uses it while messages are held.
class UploadedFile {
 public:
  explicit UploadedFile(const Site& site)
      : upload_(NewUpload(site)), max_bytes_(site.limits.max_upload_bytes) {}

  const std::shared_ptr<serving::Upload>& upload() const { return upload_; }

  absl::Status Append(std::string_view bytes) {
    if (reader_) return Invalid("the file's sound is being read; send all pieces before that");
    if (upload_->size() + bytes.size() <= max_bytes_) return upload_->Append(bytes);
    return absl::ResourceExhaustedError(absl::StrCat(kFile, ": it is larger than the ",
                                                     max_bytes_ >> 20,
                                                     " MB that this server takes; split it"));
  }

  // The members of the reply.
  absl::StatusOr<std::string> NextSound() {
    if (!reader_) {
      PARLEY_ASSIGN_OR_RETURN(reader_,
                              media::AudioReader::OpenDescriptor(upload_->Rewind(), kFile));
      PARLEY_ASSIGN_OR_RETURN(resampler_,
                              media::Resampler::Create(reader_->sample_rate(), kSoundRate));
    }
    PARLEY_ASSIGN_OR_RETURN(const std::vector<float> read, reader_->ReadMixed(kSoundPieceFrames));
    std::vector<float> samples;
    resampler_->Process(read, samples);
    if (reader_->ended()) resampler_->Flush(samples);
    std::string bytes;
    media::AppendS16(samples, bytes);
    std::string members = absl::StrCat(R"(,"sample_rate":)", kSoundRate, R"(,"audio_output":")",
                                       absl::Base64Escape(bytes), "\"");
    if (reader_->ended()) {
      absl::StrAppend(&members, R"(,"duration":)", reader_->seconds_read(), R"(,"channels":)",
                      reader_->channels());
    }
    return members;
  }

 private:
  const std::shared_ptr<serving::Upload> upload_;
  const uint64_t max_bytes_;
  std::optional<media::AudioReader> reader_;
  std::optional<media::Resampler> resampler_;
};

class FileSocket final : public SocketHandler {
 public:
  void OnOpen(WebSocket& socket) override { socket_ = &socket; }

  void OnText(std::string text) override {
    if (ending_) return;
    if (file_) return Check(Operate(text));
    socket_->ParseMessage(std::move(text), /*max_quick_bytes=*/0, ParseStreamOpening,
                          [this](absl::StatusOr<StreamOpening> opening) {
                            Check(opening.ok() ? Open(*opening) : opening.status());
                          });
  }

  void OnBinary(std::string bytes) override {
    if (ending_) return;
    if (!file_) return Check(Invalid("the file came first; begin with a text message"));
    Answer([file = file_, bytes = std::move(bytes)]() -> absl::StatusOr<std::string> {
      PARLEY_RETURN_IF_ERROR(file->Append(bytes));
      return "";
    });
  }

 private:
  absl::Status Open(StreamOpening& opening) {
    const serving::Parameters::value_type apart("separate_channels", std::string("true"));
    const bool separate = std::erase(opening.parameters, apart) > 0;
    serving::Recognition recognition;
    PARLEY_RETURN_IF_ERROR(serving::ReadSpeechParameters(opening.parameters, true, recognition));
    setup_ = std::move(recognition.setup);
    setup_.options.segments = true;
    setup_.only_channel = separate ? 1 : 0;
    setup_.audio_field = kFile;
    PARLEY_ASSIGN_OR_RETURN(
        model_, FindSpeechModel(socket_->site(),
                                {opening.model, SpeechUse::kRecordings, setup_.options.language}));
    file_ = std::make_shared<UploadedFile>(socket_->site());
    socket_->Send(R"({"answered":true})");
    return absl::OkStatus();
  }

  absl::Status Operate(std::string_view text) {
    if (file_->upload()->size() == 0) return Invalid(kFile, ": it is empty; send a recording");
    if (text == R"({"op":"sound"})") {
      Answer([file = file_] { return file->NextSound(); });
    } else if (text == R"({"op":"end"})") {
      ending_ = true;
      Transcribe();
    } else {
      return Invalid(R"(a later text message must be {"op":"sound"} or {"op":"end"})");
    }
    return absl::OkStatus();
  }

  // `work` gives the members of the reply.
  template <typename Work>
  void Answer(Work work) {
    socket_->Hold(true);
    socket_->RunAside(std::move(work), [this](const absl::StatusOr<std::string>& members) {
      socket_->Hold(false);
      if (members.ok()) socket_->Send(absl::StrCat(R"({"answered":true)", *members, "}"));
      Check(members.status());
    });
  }

  // Channels go one after the other, so that they take no more of the server than a mix.
  void Transcribe() {
    socket_->Submit(
        model_, {.body = serving::Recognition{setup_, file_->upload()}},
        [this](const serving::Response& response) {
          if (!response.status.ok()) return Check(response.status);
          if (const auto* utterance = std::get_if<Transcript>(&response.event)) {
            socket_->Send(absl::StrCat(R"({"answered":false,"channel":)", setup_.only_channel,
                                       R"(,"result":)", serving::ResultJson({utterance, 1}), "}"));
          }
          if (response.final) NextChannel();
        });
  }

  void NextChannel() {
    if (setup_.only_channel > 0 && setup_.only_channel < file_->upload()->channels()) {
      ++setup_.only_channel;
      return Transcribe();
    }
    socket_->Send(R"({"answered":true})");
    socket_->Close(absl::OkStatus());
  }

  void Check(const absl::Status& status) {
    if (status.ok()) return;
    ending_ = true;
    CloseWithError(*socket_, status);
  }

  WebSocket* socket_ = nullptr;
  serving::ModelHandle model_;
  serving::StreamSetup setup_;
  std::shared_ptr<UploadedFile> file_;
  bool ending_ = false;  // later messages are dropped
};

}  // namespace

void AddFileRoute(Router& router) {
  router.Add("GET", "/parley/file", [](const Exchange& exchange) {
    exchange->Upgrade(std::make_shared<FileSocket>(), "parley");
  });
}

}  // namespace parley::frontend
