// The threads that help with the CPU's kernels. One pool serves the process.
#pragma once

#include "kernelfuse/Support/Status.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace kernelfuse::cpu {

/// The least of the process's affinity, its cgroup's quota and KERNELFUSE_NUM_THREADS. `root` is
/// where /proc and /sys are.
Result<unsigned> countThreads(const std::string &root = "/");

/// Calls `run` for each number below `tasks`, on at most so many threads, the caller's among them.
/// `run` must not throw.
void runTasks(uint32_t tasks, unsigned threads, llvm::function_ref<void(uint32_t)> run);

} // namespace kernelfuse::cpu
