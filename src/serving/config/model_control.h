// Decides which models are in memory: at the start, by polling, or at a client's request.
//
// Loads and unloads run one at a time on a thread of their own, since a load can take minutes. A
// model's versions are replaced together, and only once all the new ones have loaded.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "serving/backend.h"
#include "serving/config/model_loader.h"
#include "serving/config/model_store.h"
#include "serving/config/uploaded_model.h"
#include "serving/repository.h"

namespace parley::serving {

enum class ControlMode { kNone, kPoll, kExplicit };

// A model that has no files, since it is made of others.
struct ComposedModel {
  std::string name;
  std::function<absl::StatusOr<ModelHandle>(const Repository&)> load;
  std::string source;  // as in StoredModel
};

struct ControlOptions {
  ControlMode mode = ControlMode::kNone;
  std::vector<std::filesystem::path> repositories;
  // Models outside any repository. They load at the start in every mode.
  std::vector<StoredModel> named;
  // Composed models load at the start too, in this order, after all others.
  std::vector<ComposedModel> composed;
  // What loads at the start in explicit mode; "*" is everything.
  std::vector<std::string> first_models;
  std::chrono::milliseconds poll_interval = std::chrono::seconds(15);
  bool allow_uploads = false;
  bool exit_on_error = true;
  bool strict_readiness = true;
  std::vector<Backend> backends;
};

struct LoadRequest {
  std::string name;
  std::optional<std::string> config_json;
  UploadedFiles files;  // they stand in for the model's whole folder
};

// A row of Triton's repository index. A model that was never loaded has only its name.
struct IndexRow {
  std::string name;
  std::string version;
  std::string state;
  std::string reason;
};

// Thread-safe.
class ModelControl {
 public:
  using Done = absl::AnyInvocable<void(absl::Status) &&>;

  static constexpr size_t kMaxWaiting = 16;   // loads and unloads
  static constexpr size_t kMaxModels = 4096;  // names since the start

  ModelControl(ControlOptions options, Repository& models);
  // Waits for a load that has begun.
  ~ModelControl();

  // Checks the configs of all the first models, and then loads them. Call it once, first.
  absl::Status Start();
  // Refuses the waiting loads and unloads, and later ones.
  void Close();

  // `done` may be called before these return.
  void Load(LoadRequest request, Done done);
  // Done once the model takes no new work. Its open sequences go on.
  void Unload(const std::string& name, Done done);

  // Reads the repositories' folders.
  absl::StatusOr<std::vector<IndexRow>> Index() const;
  // False while a model that should be served is not.
  bool ready() const;

 private:
  struct Record {
    bool loading = false;
    absl::Status failure;    // of the latest load, if no version is served
    size_t fingerprint = 0;  // of the folder at the latest load
  };
  struct Command {
    LoadRequest request;
    bool unload = false;
    Done done;
  };
  using Folders = std::map<std::string, std::vector<std::filesystem::path>>;

  absl::StatusOr<Folders> ListFolders() const;
  absl::StatusOr<StoredModel> Locate(const std::string& name, const Folders& folders) const;
  const ComposedModel* FindComposed(const std::string& name) const;
  void AddAliases(const Folders& folders);
  bool IsServed(const std::string& name) const;
  std::vector<std::string> FirstModels(const Folders& folders) const;
  absl::StatusOr<ModelPlan> Plan(const std::string& name, const Folders& folders);
  absl::Status Install(const std::string& name, const absl::StatusOr<ModelPlan>& plan,
                       bool overridden);
  absl::Status RunLoad(const LoadRequest& request);
  void Retire(const std::string& name);
  void Rescan();
  void Queue(Command command);
  void Work();

  const ControlOptions options_;
  Repository& models_;
  std::thread thread_;

  mutable std::mutex mutex_;  // guards what follows
  std::condition_variable wake_;
  std::map<std::string, Record> records_;
  std::deque<Command> commands_;
  bool closed_ = false;
};

}  // namespace parley::serving
