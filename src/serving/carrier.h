#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <set>

namespace parley::serving {

// The call or connection on which requests arrive. Thread-safe.
class Carrier {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void OnCarrierLost() = 0;
  };

  // The client has ended the call in good order. Its sequences may go on in another.
  void Close() { closed_ = true; }
  bool closed() const { return closed_; }
  // The call was cancelled or cut off; see SequenceTable::Lose.
  bool lost() const { return lost_; }
  // Tells the watcher of a future loss, once however often it is added.
  void Watch(std::weak_ptr<Watcher> watcher);

  // The size of the responses that wait for the client to read them.
  size_t unsent_bytes() const { return unsent_bytes_; }
  void set_unsent_bytes(size_t bytes) { unsent_bytes_ = bytes; }
  // While the client is this far behind, a model joins the pieces of an answer instead of sending.
  bool congested() const { return unsent_bytes_ > kCongestedBytes; }

 private:
  friend class SequenceTable;

  static constexpr size_t kCongestedBytes = 64 << 10;

  // Tells the watchers. False if the carrier was lost already.
  bool Lose();

  std::atomic<bool> closed_ = false;
  std::atomic<bool> lost_ = false;
  std::atomic<size_t> unsent_bytes_ = 0;
  std::mutex mutex_;
  std::set<std::weak_ptr<Watcher>, std::owner_less<>> watchers_;  // guarded by mutex_
};

}  // namespace parley::serving
