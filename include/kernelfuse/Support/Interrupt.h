// Lets the caller stop long work: compiling, simulating, or running the reference.
#pragma once

#include "kernelfuse/Support/Status.h"

namespace kernelfuse {

/// Each thread has its own.
struct InterruptCheck {
  int (*isWanted)(void *user) = nullptr;
  void *user = nullptr;
  /// It stays set until the call of the C API ends.
  bool hasFired = false;
};
inline thread_local InterruptCheck interruptCheck;

inline bool isInterrupted() {
  InterruptCheck &check = interruptCheck;
  if (check.isWanted && !check.hasFired)
    check.hasFired = check.isWanted(check.user) != 0;
  return check.hasFired;
}

inline Status checkInterrupt() {
  return isInterrupted()
             ? makeError(StatusCode::Interrupted, "the call was interrupted; make it again")
             : Status();
}

} // namespace kernelfuse
