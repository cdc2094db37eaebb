// Hands tasks to LLVM's thread pool, whose threads sleep when they have none.

#include "kernelfuse/Cpu/Threads.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ThreadPool.h"

#include <pthread.h>
#include <thread>

using namespace llvm;

namespace kernelfuse::cpu {

static std::string readText(const Twine &path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> file = MemoryBuffer::getFileAsStream(path);
  return file ? (*file)->getBuffer().trim().str() : "";
}

/// The quota of any group around the process bounds it. Version 2 has no names of controllers.
static unsigned limitByCgroups(unsigned threads, const std::string &root) {
  std::string groups = readText(root + "proc/self/cgroup");
  for (StringRef line : split(groups, '\n')) {
    auto [controllers, path] = line.split(':').second.split(':');
    if (!controllers.empty() && !is_contained(split(controllers, ','), "cpu"))
      continue;
    for (; !path.empty(); path = sys::path::parent_path(path)) {
      std::string folder = concatenate(root, "sys/fs/cgroup/", controllers.str(), path.str(), "/");
      std::string limit = controllers.empty() ? readText(folder + "cpu.max")
                                              : readText(folder + "cpu.cfs_quota_us") + " " +
                                                    readText(folder + "cpu.cfs_period_us");
      auto [first, second] = StringRef(limit).split(' ');
      if (uint64_t quota = 0, period = 0;
          to_integer(first, quota) && to_integer(second, period) && period > 0)
        threads = std::clamp<uint64_t>(divideCeil(quota, period), 1, threads);
    }
  }
  return threads;
}

Result<unsigned> countThreads(const std::string &root) {
  unsigned threads = limitByCgroups(hardware_concurrency().compute_thread_count(), root);
  const char *text = std::getenv("KERNELFUSE_NUM_THREADS");
  if (!text || !*text)
    return threads;
  unsigned most = 0;
  if (!to_integer(text, most, 10) || most == 0)
    return invalidInput("KERNELFUSE_NUM_THREADS is '", text, "'; set it to a positive integer");
  return std::min(threads, most);
}

/// It is never destroyed, so nothing waits for its threads at an exit. The child of a fork has none
/// of them, and starts a pool of its own. The first caller sets its size.
static StdThreadPool &getPool(unsigned threads) {
  static std::atomic<StdThreadPool *> current;
  [[maybe_unused]] static int registered =
      pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  StdThreadPool *pool = current;
  if (pool)
    return *pool;
  auto fresh = std::make_unique<StdThreadPool>(hardware_concurrency(threads - 1));
  return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

namespace {
/// A helper may wake after all is done and the caller has gone on. It then finds no task.
struct Job : std::enable_shared_from_this<Job> {
  Job(function_ref<void(uint32_t)> run, uint32_t tasks, unsigned threads)
      : run(run), tasks(tasks), threads(threads) {}

  /// To wake a thread takes microseconds, so they wake one another, as a tree.
  void work(unsigned thread) {
    for (unsigned helper : {2 * thread + 1, 2 * thread + 2})
      if (helper < std::min(threads, tasks) && next < tasks)
        getPool(threads).async([job = shared_from_this(), helper] { job->work(helper); });
    for (uint32_t task = next++; task < tasks; task = next++) {
      run(task);
      if (++done == tasks)
        done.notify_one();
    }
  }

  function_ref<void(uint32_t)> run;
  uint32_t tasks;
  unsigned threads;
  std::atomic<uint32_t> next = 0, done = 0;
};
} // namespace

void runTasks(uint32_t tasks, unsigned threads, function_ref<void(uint32_t)> run) {
  if (threads <= 1 || tasks <= 1) {
    for (uint32_t task = 0; task < tasks; ++task)
      run(task);
    return;
  }
  auto job = std::make_shared<Job>(run, tasks, threads);
  job->work(0);
  // The helpers are in their last tasks, which mostly end sooner than a sleep would.
  auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  for (uint32_t done = job->done; done < tasks; done = job->done)
    std::chrono::steady_clock::now() < patience ? std::this_thread::yield() : job->done.wait(done);
}

} // namespace kernelfuse::cpu
