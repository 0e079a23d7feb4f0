#pragma once

namespace parley::nn {

// Intra-op parallelism: threads that split one op. For one calling thread at a time.
class Parallel {
 public:
  virtual ~Parallel() = default;

  // About how many threads take part now.
  virtual int width() const { return 1; }

  // Calls body(0) to body(count - 1) in any order, and returns once all have returned.
  template <typename Body>
  void For(int count, const Body& body) {
    Run(
        count, [](const void* self, int index) { (*static_cast<const Body*>(self))(index); },
        &body);
  }

 protected:
  using Part = void (*)(const void* body, int index);

  // The default runs all parts on the calling thread.
  virtual void Run(int count, Part part, const void* body) {
    for (int i = 0; i < count; ++i) part(body, i);
  }
};

}  // namespace parley::nn
