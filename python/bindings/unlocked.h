#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace gridwarp::python {

// Lets go of the GIL for as long as it lives.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  // Before version 3.14, an interpreter that is exiting ends a daemon thread here by unwinding its
  // stack, which would abort the process. The thread waits for the exit instead, as it does since.
  ~Unlocked() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace gridwarp::python
