#include "serving/sequence_table.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/memory_budget.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley::serving {
namespace {

// The memory that an open sequence claims. A speech model makes claims of its own.
constexpr size_t kRoomToGrow = 512 << 10;

// A shutdown waits no longer for an idle session, whose client can replay its turns elsewhere.
// Audio cannot be replayed, so an idle stream is waited for.
constexpr std::chrono::seconds kSessionIdleAtShutdown{5};

constexpr const char* kLostReason = "ended when the call that carried it was cancelled or cut off";
constexpr const char* kRefusedReason = "is not open, because its first request was refused";

// Whether the request is one that a client may need to send beside its stream.
bool IsVisit(const Request& request) {
  if (request.end) return false;
  if (const auto* voice = std::get_if<VoiceInput>(&request.body)) {
    const auto* audio = std::get_if<std::string>(&voice->speech.audio);
    return voice->cancel && audio != nullptr && audio->empty();
  }
  const auto* generation = std::get_if<Generation>(&request.body);
  return generation != nullptr &&
         (generation->op == Generation::Op::kCancel || generation->op == Generation::Op::kStatus);
}

}  // namespace

// A request, from its arrival to its final response.
struct SequenceTable::Pending {
  ModelHandle model;
  Request request;
  Reply reply;
  size_t bytes = 0;
  bool interrupts = false;
  std::stop_source interruption{std::nostopstate};
  Clock::Time began;
  std::shared_ptr<Carrier> carrier;
  bool start = false;
  bool end = false;
  bool before_refused_start = false;  // a START that came next found the queue full
};

struct SequenceTable::Entry {
  bool lost() const { return carrier != nullptr && carrier->lost(); }
  bool working() const { return busy || !released.empty(); }
  bool abandoned() const { return !working() && (end_refused || (carrier && carrier->closed())); }
  bool held() const { return stream != nullptr && !stream->closed() && !stream->lost(); }

  SequenceKey key;
  std::weak_ptr<Model> model;          // of the latest START, since a reload keeps the key
  std::shared_ptr<Sequence> sequence;  // set exactly while the entry holds a slot
  std::shared_ptr<Carrier> carrier;    // of the latest request to have had its turn
  std::shared_ptr<Carrier> stream;     // the one that the key names, if any
  std::optional<MemoryBudget::Claim> claim;
  std::deque<Pending> queue;
  size_t queued_bytes = 0;
  std::stop_source interruption{std::nostopstate};  // of the latest request to have had its turn
  bool end_refused = false;
  bool is_session = false;
  // The carriers of the requests that have given up their turn, and still run.
  std::vector<std::shared_ptr<Carrier>> released;
  std::optional<Clock::Duration> idle_limit;
  Clock::Time idle_since;
  std::optional<Clock::Timer> timer;

  // While `busy`, one thread at a time drives the entry, and uses `current` without the lock.
  bool busy = false;
  Pending current;
  // Run's return and the final response come in either order; the later one takes the next turn.
  // That keeps the stack flat when a model answers a long queue without leaving the thread.
  std::atomic<bool> half_done = false;
};

void SequenceTable::Submit(ModelHandle model, Request request, Reply reply) {
  const ModelSpec& spec = model->spec();
  request.defect = model->Check(request);
  SequenceKey key{spec.name, spec.version, request.owner, std::move(request.client),
                  request.sequence_id};
  const bool has_id = IsSet(key.id);
  if (!has_id) request.start = request.end = true;
  const auto* generation = request.defect.ok() ? std::get_if<Generation>(&request.body) : nullptr;
  Pending pending{.bytes = request.bytes,
                  .interrupts = generation != nullptr && generation->op == Generation::Op::kCancel,
                  .interruption = std::stop_source(),
                  .start = request.start,
                  .end = request.end};
  request.context.since_arrival.emplace(clock_);
  request.context.interruption = pending.interruption.get_token();

  std::unique_lock lock(mutex_);
  if (!has_id) key.serial = ++serial_;
  const absl::StatusOr<EntryPtr> claimed = Claim(std::move(key), request);
  if (!claimed.ok()) {
    lock.unlock();
    return reply({.status = claimed.status()});
  }
  const EntryPtr& entry = *claimed;
  // A connection that starts its own stream afresh, as to drop audio, brings no new one.
  if (draining_ && request.start && !(request.tied_to_carrier && entry->sequence != nullptr)) {
    request.defect = absl::UnavailableError("the server is shutting down and takes no new streams");
  }
  std::vector<std::stop_source> interrupted;
  if (pending.interrupts) interrupted = InterruptionsOf(*entry);
  const absl::Status room = RefuseIfQueueIsFull(*entry, pending);
  const bool was_busy = std::exchange(entry->busy, true);  // true if the queue is full
  if (room.ok()) {
    if (request.start) entry->model = model;
    pending.model = std::move(model);
    pending.request = std::move(request);
    pending.reply = std::exchange(reply, nullptr);
    entry->queued_bytes += pending.bytes;
    entry->queue.push_back(std::move(pending));
    entry->end_refused = false;
  }
  lock.unlock();
  for (std::stop_source& each : interrupted) each.request_stop();
  if (!room.ok()) reply({.status = room});
  if (!was_busy) RunQueue(entry);
}

absl::StatusOr<SequenceTable::EntryPtr> SequenceTable::Find(const SequenceKey& key,
                                                            bool visit) const {
  const auto listed = entries_.find(key);
  EntryPtr own = listed == entries_.end() ? nullptr : listed->second;
  visit &= key.client.stream == 0;
  if (!key.client.token.empty() || (own != nullptr ? !visit : reasons_.Has(key))) return own;

  std::vector<EntryPtr> on_connection;
  std::vector<EntryPtr> elsewhere;
  if (own != nullptr) on_connection.push_back(own);
  for (const auto& [other, entry] : entries_) {
    if (other.id != key.id || other.model != key.model || other.version != key.version ||
        other.owner != key.owner || !other.client.token.empty() || entry->sequence == nullptr) {
      continue;
    }
    if (entry->held() ? !visit : own != nullptr) continue;
    (other.client.connection == key.client.connection ? on_connection : elsewhere).push_back(entry);
  }
  const bool by_key = on_connection.empty() && !key.owner.empty();
  const std::vector<EntryPtr>& found = by_key ? elsewhere : on_connection;
  if (found.empty()) return nullptr;
  // On a new connection, the sender could as well be the client of the one that has ended.
  if (found.size() > 1 || (by_key && reasons_.EndedSinceLastStart(key))) return Ambiguous(key);
  return by_key && found[0]->held() ? nullptr : found[0];
}

absl::StatusOr<SequenceTable::EntryPtr> SequenceTable::Claim(SequenceKey key, Request& request) {
  EntryPtr entry;
  if (!request.start) {
    PARLEY_ASSIGN_OR_RETURN(entry, Find(key, IsVisit(request)));
  } else if (const auto own = entries_.find(key); own != entries_.end()) {
    entry = own->second;
  }
  if (entry == nullptr) {
    entry = std::make_shared<Entry>();
  } else if (entry->key.client == key.client) {
    return entry;
  } else if (entry->held()) {
    request.carrier = entry->stream;  // so that the sequence still ends with its stream alone
    return entry;
  } else {
    entries_.erase(entry->key);
  }
  entry->stream = key.client.stream != 0 ? request.carrier : nullptr;
  entry->key = std::move(key);
  entries_.emplace(entry->key, entry);
  return entry;
}

// The running request comes last, so that its end starts none that has yet to be stopped.
std::vector<std::stop_source> SequenceTable::InterruptionsOf(const Entry& entry) {
  std::vector<std::stop_source> sources;
  for (const Pending& pending : entry.queue | std::views::reverse)
    sources.push_back(pending.interruption);
  sources.push_back(entry.interruption);
  return sources;
}

absl::Status SequenceTable::RefuseIfQueueIsFull(Entry& entry, const Pending& pending) {
  if (entry.queue.empty() || (entry.queue.size() < limits_.max_queued_requests &&
                              entry.queued_bytes < limits_.max_queued_bytes)) {
    return absl::OkStatus();
  }
  // A full queue is when an interruption is most needed, so there is room for one more of those.
  if (pending.interrupts && !entry.queue.back().interrupts) return absl::OkStatus();
  entry.queue.back().before_refused_start |= pending.start;
  entry.end_refused |= pending.end;
  return absl::ResourceExhaustedError(absl::StrCat(
      Describe(entry.key), " already has ", entry.queue.size(), " requests of ", entry.queued_bytes,
      " bytes waiting (--max-queued-requests, --max-queued-bytes); wait for their responses and "
      "send this one again"));
}

void SequenceTable::RunQueue(const EntryPtr& entry) {
  do {
    Dropped dropped;
    std::unique_lock lock(mutex_);
    if (entry->lost()) Free(*entry, kLostReason, dropped);
    if (entry->queue.empty()) {
      BecomeIdle(entry);
      return;
    }
    entry->current = std::move(entry->queue.front());
    entry->queue.pop_front();
    entry->queued_bytes -= entry->current.bytes;
    entry->current.began = clock_.Now();
    entry->half_done = false;
    Request request = std::move(entry->current.request);
    entry->carrier = entry->current.carrier = request.carrier;
    entry->interruption = entry->current.interruption;
    absl::Status admitted = Admit(*entry, request, dropped);
    const std::shared_ptr<Sequence> sequence = admitted.ok() ? entry->sequence : nullptr;
    lock.unlock();
    dropped.clear();  // so that a sequence that begins afresh has its old room
    request.context.peek = [this, queue = &entry->queue](auto visit) {
      const std::lock_guard peeking(mutex_);
      std::ranges::find_if_not(*queue, visit, &Pending::request);
    };

    if (sequence == nullptr) {
      OnResponse(entry, {.status = std::move(admitted)});
    } else {
      sequence->Run(std::move(request),
                    [self = shared_from_this(), entry,
                     released = std::unique_ptr<Pending>()](Response response) mutable {
                      response.final |= !response.status.ok();
                      if (released != nullptr) {
                        self->OnReleasedResponse(entry, *released, std::move(response));
                      } else if (response.releases_turn && !response.final) {
                        self->Release(entry, std::move(response), released);
                      } else {
                        self->OnResponse(entry, std::move(response));
                      }
                    });
    }
  } while (entry->half_done.exchange(true));
}

absl::Status SequenceTable::Admit(Entry& entry, Request& request, Dropped& dropped) {
  if (entry.lost()) return CallCancelled();
  PARLEY_RETURN_IF_ERROR(request.defect);
  if (!request.start) return entry.sequence ? absl::OkStatus() : reasons_.NotOpen(entry.key);

  PARLEY_RETURN_IF_ERROR(FindSource(entry, request));
  Model& model = *entry.current.model;
  const bool claims = request.kind() != RequestKind::kRecognition;
  if (claims && entry.sequence == nullptr) {
    PARLEY_RETURN_IF_ERROR(MemoryBudget::Shared().Admit(kRoomToGrow));
  }
  Free(entry, "", dropped);
  PARLEY_RETURN_IF_ERROR(MakeRoom(model.spec(), dropped));
  if (claims) entry.claim.emplace(MemoryBudget::Shared(), kRoomToGrow);
  entry.sequence = model.NewSequence();
  entry.is_session = model.capabilities().takes == RequestKind::kGeneration;
  entry.idle_limit = request.tied_to_carrier ? std::nullopt : model.spec().idle_limit;
  ++open_;
  ++open_by_model_[entry.key.model];
  reasons_.Forget(entry.key);
  return absl::OkStatus();
}

absl::Status SequenceTable::FindSource(const Entry& entry, Request& request) const {
  const auto* generation = std::get_if<Generation>(&request.body);
  if (generation == nullptr || !IsSet(generation->source)) return absl::OkStatus();
  SequenceKey key = entry.key;
  key.id = generation->source;
  PARLEY_ASSIGN_OR_RETURN(const EntryPtr source, Find(key, true));
  if (source != nullptr) request.context.source = source->sequence;
  if (request.context.source != nullptr) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat(Describe(key), " is not open, so it cannot be copied",
                                          AdviceOnReach(key.client)));
}

absl::Status SequenceTable::MakeRoom(const ModelSpec& model, Dropped& dropped) {
  if (model.max_sequences && open_by_model_[model.name] >= *model.max_sequences &&
      !EvictAbandoned(&model, dropped)) {
    return absl::UnavailableError(
        absl::StrCat("model ", Quote(model.name), " is full: its config.pbtxt allows ",
                     *model.max_sequences, " sequences at once; try again later"));
  }
  if (open_ >= limits_.max_sequences && !EvictAbandoned(nullptr, dropped)) {
    return absl::UnavailableError(absl::StrCat("the server is full: all ", limits_.max_sequences,
                                               " streams are in use (--max-streams); try again "
                                               "later"));
  }
  return absl::OkStatus();
}

bool SequenceTable::EvictAbandoned(const ModelSpec* only_of, Dropped& dropped) {
  EntryPtr oldest;
  for (const auto& [key, entry] : entries_) {
    if (!entry->abandoned() || (only_of != nullptr && key.model != only_of->name)) continue;
    if (oldest == nullptr || entry->idle_since < oldest->idle_since) oldest = entry;
  }
  if (oldest == nullptr) return false;
  Free(*oldest, "was left without an END, and the full server gave its slot to another", dropped);
  BecomeIdle(oldest);
  return true;
}

void SequenceTable::OnResponse(const EntryPtr& entry, Response response) {
  if (!response.final) {
    entry->current.reply(std::move(response));
    return;
  }
  {
    Dropped dropped;
    const std::lock_guard lock(mutex_);
    ApplyOutcome(*entry, response.status, dropped);
  }
  SendFinal(std::move(entry->current), std::move(response));
  if (entry->half_done.exchange(true)) RunQueue(entry);
}

void SequenceTable::Release(const EntryPtr& entry, Response response,
                            std::unique_ptr<Pending>& released) {
  entry->current.reply(std::move(response));
  {
    Dropped dropped;
    const std::lock_guard lock(mutex_);
    entry->released.push_back(entry->current.carrier);
    ApplyOutcome(*entry, absl::OkStatus(), dropped);
    released = std::make_unique<Pending>(std::move(entry->current));
  }
  if (entry->half_done.exchange(true)) RunQueue(entry);
}

void SequenceTable::OnReleasedResponse(const EntryPtr& entry, Pending& pending, Response response) {
  if (!response.final) {
    pending.reply(std::move(response));
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    entry->released.erase(std::ranges::find(entry->released, pending.carrier));
    if (!entry->busy && entry->sequence != nullptr) {
      entry->idle_since = clock_.Now();
      BecomeIdle(entry);
    }
  }
  SendFinal(std::move(pending), std::move(response));
}

void SequenceTable::SendFinal(Pending pending, Response response) const {
  if (!response.timing)
    response.timing = {.began = pending.began, .infer = clock_.Now() - pending.began};
  pending.reply(std::move(response));
}

void SequenceTable::ApplyOutcome(Entry& entry, const absl::Status& status, Dropped& dropped) {
  const Pending& pending = entry.current;
  const bool interrupted = absl::IsCancelled(status) && pending.interruption.stop_requested();
  if (entry.lost()) {
    Free(entry, kLostReason, dropped);
  } else if ((pending.start && !status.ok() && !interrupted) || pending.before_refused_start) {
    Free(entry, "", dropped);
    reasons_.Remember(entry.key, kRefusedReason);
  } else if (pending.end && status.ok()) {
    Free(entry, "", dropped);
  } else if (pending.end && entry.queue.empty()) {
    entry.end_refused = true;
  }
}

// The entry has nothing queued or running: it starts to idle or, with no slot, leaves the table.
void SequenceTable::BecomeIdle(const EntryPtr& entry) {
  if (std::exchange(entry->busy, false)) entry->idle_since = clock_.Now();
  if (entry->sequence == nullptr) {
    entries_.erase(entry->key);
    return;
  }
  // A timer that is already set fires early and sets the next, so a chunk costs no timer.
  if (entry->timer || !entry->idle_limit) return;
  entry->timer = clock_.RunAt(entry->idle_since + *entry->idle_limit,
                              [table = weak_from_this(), idle = std::weak_ptr(entry)] {
                                const auto self = table.lock();
                                const auto alive = idle.lock();
                                if (self && alive) self->OnIdleTimer(alive);
                              });
}

void SequenceTable::OnIdleTimer(const EntryPtr& entry) {
  Dropped dropped;
  const std::lock_guard lock(mutex_);
  if (!entry->timer) return;
  clock_.Cancel(*std::exchange(entry->timer, std::nullopt));  // in case this is a stale one
  if (entry->working() || !entry->idle_limit) return;
  if (clock_.Now() - entry->idle_since >= *entry->idle_limit) {
    const double seconds = std::chrono::duration<double>(*entry->idle_limit).count();
    Free(*entry, absl::StrCat("expired after ", seconds, " s without a request"), dropped);
  }
  BecomeIdle(entry);
}

void SequenceTable::Free(Entry& entry, std::string reason, Dropped& dropped) {
  if (entry.sequence == nullptr) return;
  if (!entry.released.empty()) {
    // Cancel may answer there and then, so it too must wait until the lock is released.
    dropped.emplace_back(nullptr, [held = entry.sequence](Sequence*) { held->Cancel(); });
  }
  dropped.push_back(std::move(entry.sequence));
  entry.claim.reset();
  --open_;
  --open_by_model_[entry.key.model];
  if (entry.timer) clock_.Cancel(*std::exchange(entry.timer, std::nullopt));
  if (!reason.empty()) reasons_.Remember(entry.key, std::move(reason));
}

void SequenceTable::Lose(Carrier& carrier) {
  if (!carrier.Lose()) return;
  Dropped dropped;
  std::vector<std::shared_ptr<Sequence>> running;
  {
    const std::lock_guard lock(mutex_);
    std::vector<EntryPtr> idle;
    for (const auto& [key, entry] : entries_) {
      for (const std::shared_ptr<Carrier>& earlier : entry->released) {
        if (earlier.get() == &carrier) entry->carrier = earlier;
      }
      if (entry->carrier.get() != &carrier || entry->sequence == nullptr) continue;
      if (entry->busy) {
        running.push_back(entry->sequence);
      } else {
        idle.push_back(entry);
      }
    }
    for (const EntryPtr& entry : idle) {
      Free(*entry, kLostReason, dropped);
      BecomeIdle(entry);
    }
  }
  for (const auto& sequence : running) sequence->Cancel();
}

absl::StatusOr<ModelHandle> SequenceTable::BegunOn(std::span<const ModelHandle> models,
                                                   const std::string& owner, const ClientId& client,
                                                   const SequenceId& id) const {
  absl::StatusOr<ModelHandle> found = ModelHandle();
  const std::lock_guard lock(mutex_);
  for (const ModelHandle& model : models) {
    const SequenceKey key{model->spec().name, model->spec().version, owner, client, id};
    const auto began_here = [&](const EntryPtr& entry) {
      // Not lock(), which could make this thread free a model while it holds the mutex.
      return !entry->model.owner_before(model) && !model.owner_before(entry->model);
    };
    const auto own = entries_.find(key);
    if (own != entries_.end() && began_here(own->second)) return model;
    const absl::StatusOr<EntryPtr> entry = Find(key, true);
    if (entry.ok() && (*entry == nullptr || !began_here(*entry))) continue;
    if (entry.ok() && found.ok() && *found == nullptr) {
      found = model;
    } else {
      found = Ambiguous(key);
    }
  }
  return found;
}

bool SequenceTable::HasSequenceOf(const ClientId& client) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_, [&](const auto& row) { return row.first.client == client; });
}

int SequenceTable::open_sequences() const {
  const std::lock_guard lock(mutex_);
  return open_;
}

int SequenceTable::active_sequences() const {
  const std::lock_guard lock(mutex_);
  const Clock::Time now = clock_.Now();
  return static_cast<int>(std::ranges::count_if(entries_, [&](const auto& row) {
    const Entry& entry = *row.second;
    const bool idle =
        entry.is_session && !entry.working() && now - entry.idle_since >= kSessionIdleAtShutdown;
    return !entry.abandoned() && !idle;
  }));
}

}  // namespace parley::serving
