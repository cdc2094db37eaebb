// Shows on a terminal that a long compilation is still running.
#pragma once

#include <thread>

namespace kernelfuse::tools {

/// While it lives, and after its first second, one line of standard error counts the seconds. The
/// line is then erased. It prints nothing unless standard error is a terminal.
class Progress {
public:
  Progress();

private:
  std::jthread ticker;
};

} // namespace kernelfuse::tools
