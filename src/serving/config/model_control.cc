#include "serving/config/model_control.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/errors.h"

namespace parley::serving {
namespace {

// How often retired models are checked for being unused.
constexpr std::chrono::milliseconds kSweepInterval(50);

IndexRow RowOf(const std::string& name, int64_t version, Repository::State state) {
  IndexRow row{.name = name, .version = absl::StrCat(version), .state = "READY"};
  if (state == Repository::State::kRetiring) row.state = "UNLOADING";
  if (state == Repository::State::kUnloaded) {
    row.state = "UNAVAILABLE";
    row.reason = "unloaded";
  }
  return row;
}

}  // namespace

ModelControl::ModelControl(ControlOptions options, Repository& models)
    : options_(std::move(options)), models_(models) {}

ModelControl::~ModelControl() {
  Close();
  if (thread_.joinable()) thread_.join();
}

// A name that is taken twice has several folders. A model outside the repositories has an empty
// path.
absl::StatusOr<ModelControl::Folders> ModelControl::ListFolders() const {
  Folders folders;
  for (const StoredModel& model : options_.named) folders[model.name].emplace_back();
  for (const ComposedModel& model : options_.composed) folders[model.name].emplace_back();
  for (const std::filesystem::path& root : options_.repositories) {
    PARLEY_ASSIGN_OR_RETURN(const auto paths, ListModelFolders(root));
    for (const std::filesystem::path& path : paths) folders[path.filename()].push_back(path);
  }
  return folders;
}

absl::StatusOr<StoredModel> ModelControl::Locate(const std::string& name,
                                                 const Folders& folders) const {
  const auto found = folders.find(name);
  if (found == folders.end()) {
    // Triton's clients expect this code.
    return absl::InternalError(absl::StrCat("cannot load ", Quote(name),
                                            ": no model repository has a folder of that name"));
  }
  if (found->second.size() > 1) {
    return absl::AlreadyExistsError(
        absl::StrCat("two models are named ", Quote(name), "; give one of them another name"));
  }
  if (!found->second[0].empty()) return ReadStoredModel(name, found->second[0]);
  if (FindComposed(name) != nullptr) {
    return Invalid("model ", Quote(name), " is made of other models, so it takes no config");
  }
  const StoredModel& named = *std::ranges::find(options_.named, name, &StoredModel::name);
  return named.model_file.empty() ? ReadStoredModel(name, named.folder) : named;
}

const ComposedModel* ModelControl::FindComposed(const std::string& name) const {
  const auto found = std::ranges::find(options_.composed, name, &ComposedModel::name);
  return found == options_.composed.end() ? nullptr : &*found;
}

std::vector<std::string> ModelControl::FirstModels(const Folders& folders) const {
  std::set<std::string> names(options_.first_models.begin(), options_.first_models.end());
  const bool all = names.erase("*") > 0 || options_.mode != ControlMode::kExplicit;
  for (const auto& [name, paths] : folders) {
    if (all || paths[0].empty()) names.insert(name);
  }
  std::vector<std::string> ordered(names.begin(), names.end());
  std::erase_if(ordered, [this](const auto& name) { return FindComposed(name) != nullptr; });
  for (const ComposedModel& model : options_.composed) ordered.push_back(model.name);
  return ordered;
}

// A hub model also answers to its name without the revision, unless that is another's source.
void ModelControl::AddAliases(const Folders& folders) {
  const auto add = [&](const std::string& alias, const std::string& name) {
    if (!alias.empty() && !folders.contains(alias)) models_.AddAlias(alias, name);
  };
  for (const StoredModel& model : options_.named) add(model.source, model.name);
  for (const ComposedModel& model : options_.composed) add(model.source, model.name);
  for (const StoredModel& model : options_.named) {
    std::error_code ignored;
    if (std::filesystem::exists(model.source, ignored)) continue;
    add(model.source.substr(0, model.source.find('@')), model.name);
  }
}

bool ModelControl::IsServed(const std::string& name) const {
  const absl::StatusOr<ModelHandle> model = models_.Find(name, "");
  return model.ok() && (*model)->spec().name == name;
}

absl::Status ModelControl::Start() {
  PARLEY_ASSIGN_OR_RETURN(const Folders folders, ListFolders());
  for (const std::filesystem::path& root : options_.repositories) {
    if (options_.mode == ControlMode::kNone &&
        ListModelFolders(root).value_or(std::vector{root}).empty()) {
      return absl::NotFoundError(absl::StrCat("the model repository ", root.string(),
                                              " is empty; it needs a folder for each model"));
    }
  }
  AddAliases(folders);
  std::vector<std::pair<std::string, absl::StatusOr<ModelPlan>>> plans;
  for (const std::string& name : FirstModels(folders)) {
    plans.emplace_back(name, Plan(name, folders));
    if (options_.exit_on_error) PARLEY_RETURN_IF_ERROR(plans.back().second.status());
  }
  for (const auto& [name, plan] : plans) {
    absl::Status status = Install(name, plan, false);
    if (!status.ok() && options_.exit_on_error) return status;
    if (!status.ok()) LogError(status.message());
  }
  thread_ = std::thread([this] { Work(); });
  return absl::OkStatus();
}

absl::StatusOr<ModelPlan> ModelControl::Plan(const std::string& name, const Folders& folders) {
  if (const ComposedModel* composed = FindComposed(name);
      composed != nullptr && folders.at(name).size() == 1) {
    const auto load = [this, composed](ConfigIssues&) { return composed->load(models_); };
    return ModelPlan{.name = name, .versions = {load}};
  }
  // Taken before the files are read, so that a change during the load is seen by the next poll.
  if (const auto found = folders.find(name);
      options_.mode == ControlMode::kPoll && found != folders.end()) {
    const size_t fingerprint = Fingerprint(found->second[0]);
    const std::lock_guard lock(mutex_);
    records_[name].fingerprint = fingerprint;
  }
  PARLEY_ASSIGN_OR_RETURN(const StoredModel stored, Locate(name, folders));
  return PlanModel(stored, std::nullopt, options_.backends);
}

// A client's faulty override says nothing about the model, so that failure is not kept.
absl::Status ModelControl::Install(const std::string& name, const absl::StatusOr<ModelPlan>& plan,
                                   bool overridden) {
  std::unique_lock lock(mutex_);
  const auto [record, is_new] = records_.try_emplace(name);
  record->second.loading = true;
  lock.unlock();
  const auto versions = plan.ok() ? plan->Load() : plan.status();
  if (versions.ok()) {
    models_.Replace(name, *versions);
    for (const ModelHandle& model : *versions) {
      LogInfo(absl::StrCat("model ", name, ": version ", model->spec().version, " is ready"));
    }
  }
  const bool served = IsServed(name);
  lock.lock();
  record->second.loading = false;
  if (served || !overridden) {
    record->second.failure = served ? absl::OkStatus() : versions.status();
  } else if (is_new) {
    records_.erase(record);
  }
  return versions.status();
}

absl::Status ModelControl::RunLoad(const LoadRequest& request) {
  TempFolder upload;
  StoredModel stored;
  if (request.files.empty()) {
    PARLEY_ASSIGN_OR_RETURN(const Folders folders, ListFolders());
    if (FindComposed(request.name) != nullptr && !request.config_json) {
      return Install(request.name, Plan(request.name, folders), false);
    }
    PARLEY_ASSIGN_OR_RETURN(stored, Locate(request.name, folders));
  } else {
    PARLEY_ASSIGN_OR_RETURN(upload, WriteUploadedModel(request.files));
    PARLEY_ASSIGN_OR_RETURN(stored, ReadStoredModel(request.name, *upload));
    stored.uploaded = true;
    stored.config_file.clear();  // it must not vouch for the paths in the client's config
  }
  return Install(request.name, PlanModel(stored, request.config_json, options_.backends),
                 request.config_json.has_value());
}

void ModelControl::Retire(const std::string& name) {
  if (IsServed(name)) LogInfo(absl::StrCat("model ", name, ": unloading"));
  models_.Replace(name, {});
  models_.Sweep();
  const std::lock_guard lock(mutex_);
  if (models_.StatesOf(name).empty()) {
    records_.erase(name);
  } else {
    records_[name] = {};
  }
}

void ModelControl::Rescan() {
  const absl::StatusOr<Folders> folders = ListFolders();
  if (!folders.ok()) {
    LogWarning(absl::StrCat("the models stay as they are: ", folders.status().message()));
    return;
  }
  std::unique_lock lock(mutex_);
  std::map<std::string, Record> known = records_;
  lock.unlock();
  for (const auto& [name, record] : known) {
    if (!folders->contains(name)) Retire(name);
  }
  for (const auto& [name, paths] : *folders) {
    if (paths[0].empty() || known[name].fingerprint == Fingerprint(paths[0])) continue;
    const absl::Status status = Install(name, Plan(name, *folders), false);
    if (!status.ok()) LogError(status.message());
  }
}

void ModelControl::Load(LoadRequest request, Done done) {
  if (!request.files.empty() && options_.mode == ControlMode::kExplicit) {
    if (!options_.allow_uploads) {
      return std::move(done)(absl::PermissionDeniedError(
          "uploading files is turned off; start the server with --allow-file-upload"));
    }
    if (!request.config_json) {
      return std::move(done)(Invalid("a load with files also needs the parameter config"));
    }
  }
  Queue({.request = std::move(request), .done = std::move(done)});
}

void ModelControl::Unload(const std::string& name, Done done) {
  Queue({.request = {.name = name}, .unload = true, .done = std::move(done)});
}

void ModelControl::Queue(Command command) {
  const std::string& name = command.request.name;
  absl::Status refusal;
  if (options_.mode != ControlMode::kExplicit) {
    refusal = absl::UnavailableError(
        "loading and unloading are turned off; start the server with --model-control-mode "
        "explicit");
  }
  refusal.Update(CheckModelName(name));
  std::unique_lock lock(mutex_);
  if (closed_) refusal.Update(ShuttingDown());
  if (commands_.size() >= kMaxWaiting) {
    refusal.Update(absl::UnavailableError(
        absl::StrCat(kMaxWaiting, " loads and unloads are waiting; try again later")));
  }
  if (records_.size() >= kMaxModels && !records_.contains(name)) {
    refusal.Update(absl::ResourceExhaustedError(
        absl::StrCat("the server has known ", kMaxModels, " model names; use one of them again")));
  }
  if (refusal.ok()) {
    commands_.push_back(std::move(command));
    wake_.notify_one();
    return;
  }
  lock.unlock();
  std::move(command.done)(std::move(refusal));
}

void ModelControl::Close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  std::deque<Command> refused = std::exchange(commands_, {});
  wake_.notify_one();
  lock.unlock();
  for (Command& command : refused) std::move(command.done)(ShuttingDown());
}

void ModelControl::Work() {
  using SteadyClock = std::chrono::steady_clock;
  const bool polls = options_.mode == ControlMode::kPoll;
  const auto interval = polls ? options_.poll_interval : std::chrono::hours(24);
  auto next_poll = SteadyClock::now() + interval;
  while (true) {
    const auto until =
        models_.Sweep() ? std::min(next_poll, SteadyClock::now() + kSweepInterval) : next_poll;
    std::unique_lock lock(mutex_);
    wake_.wait_until(lock, until, [this] { return closed_ || !commands_.empty(); });
    if (closed_) return;
    if (!commands_.empty()) {
      Command command = std::move(commands_.front());
      commands_.pop_front();
      lock.unlock();
      if (command.unload) Retire(command.request.name);
      absl::Status status = command.unload ? absl::OkStatus() : RunLoad(command.request);
      if (!status.ok()) LogWarning(absl::StrCat("a load failed: ", status.message()));
      std::move(command.done)(std::move(status));
    } else if (SteadyClock::now() >= next_poll) {
      lock.unlock();
      if (polls) Rescan();
      next_poll = SteadyClock::now() + interval;
    }
  }
}

absl::StatusOr<std::vector<IndexRow>> ModelControl::Index() const {
  PARLEY_ASSIGN_OR_RETURN(const Folders folders, ListFolders());
  std::unique_lock lock(mutex_);
  std::map<std::string, Record> records = records_;
  lock.unlock();
  for (const std::string& name : std::views::keys(folders)) records.try_emplace(name);
  std::vector<IndexRow> rows;
  for (const auto& [name, record] : records) {
    const auto states = models_.StatesOf(name);
    if (!record.failure.ok() || (record.loading && !IsServed(name))) {
      rows.push_back({.name = name,
                      .state = record.loading ? "LOADING" : "UNAVAILABLE",
                      .reason = record.loading ? "" : std::string(record.failure.message())});
    } else if (states.empty()) {
      rows.push_back({.name = name});
    } else {
      for (const auto& [version, state] : states) rows.push_back(RowOf(name, version, state));
    }
  }
  return rows;
}

bool ModelControl::ready() const {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  return !options_.strict_readiness ||
         std::ranges::all_of(records_, [](const auto& row) { return row.second.failure.ok(); });
}

}  // namespace parley::serving
