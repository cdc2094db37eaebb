// Shows on a terminal that a long compilation is still running.

#include "Client/Progress.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

#include <condition_variable>

namespace kernelfuse::tools {

static void tick(const std::stop_token &stop) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  std::condition_variable_any sleeper;
  std::string line;
  for (int seconds = 1; !sleeper.wait_for(lock, stop, std::chrono::seconds(1),
                                          [&] { return stop.stop_requested(); });
       ++seconds) {
    line = "compiling... " + std::to_string(seconds) + " s";
    llvm::errs() << "\r" + line;
  }
  if (!line.empty())
    llvm::errs() << "\r" + std::string(line.size(), ' ') + "\r";
}

Progress::Progress() {
  if (llvm::sys::Process::StandardErrIsDisplayed())
    ticker = std::jthread(tick);
}

} // namespace kernelfuse::tools
