#include "frontend/openai/audio/form.h"

#include <string>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/common/uploads.h"
#include "frontend/openai/audio/multipart.h"
#include "frontend/openai/errors.h"

namespace parley::frontend::openai {
namespace {

constexpr int kInsufficientStorage = 507;

// The connection's thread and a worker use a reader in turn, never at once.
class FormReader final : public MultipartParser::Sink,
                         public std::enable_shared_from_this<FormReader> {
 public:
  FormReader(Exchange exchange, MultipartParser parser, std::shared_ptr<serving::Upload> file,
             absl::AnyInvocable<void(Form) &&> done)
      : exchange_(std::move(exchange)),
        parser_(std::move(parser)),
        form_{.file = std::move(file)},
        done_(std::move(done)) {}

  void ReadOn() {
    exchange_->ReadPiece([self = shared_from_this()](std::string piece) {
      if (piece.empty()) return self->End();
      // A client that is still sending would see a broken connection instead of the error.
      if (!self->failure_.ok()) return self->ReadOn();
      self->exchange_->RunAside(
          [self, piece = std::move(piece)] { return self->parser_.Feed(piece, *self); },
          [self](absl::Status status) {
            if (!status.ok()) self->form_ = {};
            self->failure_ = std::move(status);
            self->ReadOn();
          });
    });
  }

  absl::Status OnPart(std::string name) override {
    in_file_ = name == "file";
    if (in_file_) {
      if (!std::exchange(has_file_, true)) return absl::OkStatus();
      return Blame("file", Invalid("the form has two files; send each in a request of its own"));
    }
    if (form_.fields.size() == kMaxFormFields) {
      return Invalid("the form has more than ", kMaxFormFields, " fields; send fewer");
    }
    PARLEY_RETURN_IF_ERROR(Count(name));
    form_.fields.emplace_back(std::move(name), "");
    return absl::OkStatus();
  }

  absl::Status OnBytes(std::string_view bytes) override {
    if (in_file_) return form_.file->Append(bytes);
    PARLEY_RETURN_IF_ERROR(Count(bytes));
    form_.fields.back().second += bytes;
    return absl::OkStatus();
  }

 private:
  absl::Status Count(std::string_view bytes) {
    field_bytes_ += bytes.size();
    if (field_bytes_ <= kMaxFormFieldBytes) return absl::OkStatus();
    return Invalid("the form's fields have more than ", kMaxFormFieldBytes,
                   " bytes; only the recording may be larger, and its field is named \"file\"");
  }

  void End() {
    failure_.Update(parser_.Finish());
    if (failure_.ok() && form_.file->size() == 0) {
      failure_ = Blame("file", Invalid("the field \"file\" is ", has_file_ ? "empty" : "missing",
                                       "; send the recording in it"));
    }
    if (failure_.ok()) return std::move(done_)(std::move(form_));
    exchange_->Fail(failure_, absl::IsResourceExhausted(failure_) ? kInsufficientStorage : 0);
  }

  const Exchange exchange_;
  MultipartParser parser_;
  Form form_;
  absl::AnyInvocable<void(Form) &&> done_;
  size_t field_bytes_ = 0;
  bool in_file_ = false;
  bool has_file_ = false;
  absl::Status failure_;
};

}  // namespace

void ReadForm(const Exchange& exchange, absl::AnyInvocable<void(Form) &&> done) {
  auto parser = MultipartParser::Create(exchange->request().Header("content-type"));
  if (!parser.ok()) return exchange->Fail(parser.status());
  std::make_shared<FormReader>(exchange, *std::move(parser), NewUpload(exchange->site()),
                               std::move(done))
      ->ReadOn();
}

}  // namespace parley::frontend::openai
