// Keeps LLVM from ending the process over IR that it cannot handle. Its own CrashRecoveryContext
// would take over the signal handlers of the process that embeds us.

#include "kernelfuse/Target/FatalErrors.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/raw_ostream.h"

#include <csetjmp>
#include <mutex>
#include <utility>

namespace kernelfuse {

static thread_local std::jmp_buf *landing = nullptr;
static thread_local std::string fatalMessage;

static void handle(void *, const char *reason, bool) {
  // Another user of this LLVM gets what it would with no handler.
  if (!landing) {
    llvm::errs() << "LLVM ERROR: " << reason << "\n";
    return;
  }
  fatalMessage = llvm::StringRef(reason).split('\n').first;
  std::longjmp(*landing, 1);
}

std::optional<std::string> catchFatalError(llvm::function_ref<void()> work) {
  static std::once_flag installed;
  std::call_once(installed, [] { llvm::install_fatal_error_handler(handle); });
  std::jmp_buf here;
  std::jmp_buf *outer = std::exchange(landing, &here);
  const void *trace = llvm::SavePrettyStackState();
  if (setjmp(here) != 0) {
    landing = outer;
    llvm::RestorePrettyStackState(trace);
    return fatalMessage;
  }
  work();
  landing = outer;
  return std::nullopt;
}

} // namespace kernelfuse
