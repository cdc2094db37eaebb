// Work that is done without the GIL, and what it must not meet: a fork, or the end of the process.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

namespace kernelfuse::python {

/// As `Work`, for a thread that does not hold the GIL.
struct Admission {
  Admission();
  Admission(const Admission &) = delete;
  Admission &operator=(const Admission &) = delete;
  ~Admission();
};

/// Releases the GIL while it lives. Meanwhile the process neither forks through Python, which would
/// leave the child with locks that nobody holds, nor runs the destructors of its static objects.
/// Long work stops with a KeyboardInterrupt on Ctrl-C.
class Work {
public:
  Work();
  Work(const Work &) = delete;
  Work &operator=(const Work &) = delete;
  ~Work();

  /// Gives `function(argument)` to `take`, with the GIL held.
  template <typename Take>
  void call(nanobind::handle function, size_t argument, Take take) {
    lock();
    struct Unlock {
      Work &work;
      ~Unlock() { work.thread = PyEval_SaveThread(); }
    } unlock{*this};
    take(callLocked(function, argument));
  }

private:
  void lock();
  static nanobind::object callLocked(nanobind::handle function, size_t argument);

  static int checkSignals(void *work);

  PyThreadState *thread;
  /// The work that has called the Python code which starts this one.
  Work *outer;
  std::chrono::steady_clock::time_point nextCheck;
};

/// Tells Python to wait for all work before it forks or exits.
void installGate();

} // namespace kernelfuse::python
