// Counts the threads that are at work, so that a fork or an exit can wait for them.

#include "Gate.h"

#include "kernelfuse/runtime.h"

#include <condition_variable>
#include <csignal>
#include <cxxabi.h>
#include <mutex>
#include <unistd.h>
#include <utility>

namespace nb = nanobind;

namespace kernelfuse::python {
namespace {

struct Gate {
  std::mutex changing;
  std::condition_variable changed;
  int working = 0, closers = 0;

  void close() {
    std::unique_lock lock(changing);
    ++closers;
    changed.wait(lock, [&] { return working == 0; });
  }
  void open() {
    std::scoped_lock lock(changing);
    --closers;
    changed.notify_all();
  }
};

} // namespace

/// Never destroyed, as threads may wait at it while the process exits.
static Gate *gate = new Gate;
/// An allocator that work calls may itself start some.
static thread_local int depth = 0;

static void enter() {
  if (depth++ > 0)
    return;
  std::unique_lock lock(gate->changing);
  gate->changed.wait(lock, [] { return gate->closers == 0; });
  ++gate->working;
}

static void leave() {
  if (--depth > 0)
    return;
  std::scoped_lock lock(gate->changing);
  if (--gate->working == 0 && gate->closers > 0)
    gate->changed.notify_all();
}

/// Once Python is finalizing, it ends a thread that asks for the GIL by unwinding its stack, which
/// aborts in a destructor. So such a thread sleeps until the process is gone.
template <typename Step>
static auto orSleep(Step step) {
  try {
    return step();
  } catch (abi::__forced_unwind &) {
    while (depth > 0)
      leave();
    for (;;)
      pause();
  }
}

Admission::Admission() { enter(); }

Admission::~Admission() { leave(); }

static thread_local Work *innermost = nullptr;
static constexpr std::chrono::milliseconds checkInterval(100);

Work::Work()
    : thread(PyEval_SaveThread()), outer(std::exchange(innermost, this)),
      nextCheck(std::chrono::steady_clock::now() + checkInterval) {
  enter();
  kfSetInterruptCheck(checkSignals, this);
}

/// The exception stays set, for the translator to find. Any other handler waits until the work is
/// over, as it might fork or call in again while locks are held.
int Work::checkSignals(void *work) {
  Work &own = *static_cast<Work *>(work);
  auto now = std::chrono::steady_clock::now();
  if (now < own.nextCheck)
    return 0;
  own.nextCheck = now + checkInterval;
  // Only the main thread has signals. Another might wait for the GIL while a fork waits for it.
  if (gettid() != getpid())
    return 0;
  own.lock();
  nb::module_ signals = nb::module_::import_("_signal");
  bool stops = signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler")) &&
               PyOS_InterruptOccurred() != 0;
  signals.reset();
  if (stops)
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  own.thread = PyEval_SaveThread();
  return static_cast<int>(stops);
}

Work::~Work() {
  innermost = outer;
  kfSetInterruptCheck(outer ? checkSignals : nullptr, outer);
  leave();
  lock();
}

void Work::lock() {
  orSleep([&] { PyEval_RestoreThread(thread); });
}

nb::object Work::callLocked(nb::handle function, size_t argument) {
  nb::int_ number(argument);
  PyObject *result =
      orSleep([&] { return PyObject_CallFunctionObjArgs(function.ptr(), number.ptr(), nullptr); });
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

void installGate() {
  auto close = [] {
    nb::gil_scoped_release unlocked;
    gate->close();
  };
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(close),
      nb::arg("after_in_parent") = nb::cpp_function([] { gate->open(); }),
      nb::arg("after_in_child") = nb::cpp_function([] { gate = new Gate; }));
  Py_AtExit([] { gate->close(); });
}

} // namespace kernelfuse::python
