// What a fork and the interpreter's exit mean for the engines' threads.
#pragma once

#include <memory>

namespace parley::python {

// Call it before anything that may start a thread. Raises in the child of a process that has.
void EnterLibrary();
bool IsForkedChild();

// A forked child leaks the object, since its destructor may wait for threads that the child lacks.
template <typename T>
std::shared_ptr<T> Own(std::unique_ptr<T> object) {
  return {object.release(), [](T* owned) {
            if (!IsForkedChild()) delete owned;
          }};
}

// While one of these lives, an exit skips the static destructors, which other threads would
// outlive.
class Busy {
 public:
  Busy();
  Busy(const Busy& /*other*/) : Busy() {}
  Busy& operator=(const Busy&) = delete;
  ~Busy();
};

}  // namespace parley::python
