// kernel-differential: compares a device with the reference on random programs, or on their
// derivatives.

#include "Builder.h"
#include "Trial.h"

#include "llvm/Support/CommandLine.h"

#include <atomic>
#include <iostream>
#include <map>
#include <mutex>
#include <thread>

namespace cl = llvm::cl;
using namespace kernelfuse;
using namespace kernelfuse::differential;

static cl::opt<std::string> deviceName("device", cl::init("sim"), cl::desc("sim, cpu or cuda"));
static cl::opt<uint64_t> firstSeed("first", cl::desc("The first seed"));
static cl::opt<uint64_t> count("count", cl::init(100), cl::desc("The number of programs"));
static cl::opt<unsigned> jobs("jobs", cl::init(1), cl::desc("The number of threads"));
static cl::opt<int64_t> maxElements("max-elements", cl::init(8192),
                                    cl::desc("About the largest tensor"));
static cl::opt<bool> gradient("gradient", cl::desc("Check the derivatives of programs on reals"));
static cl::opt<bool> steps("steps", cl::desc("Check recurrences, and their derivatives"));
static cl::opt<bool> show("show", cl::desc("Print each program before it is compiled"));

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv,
                              "Compares a device with the reference, on random programs\n");
  Settings settings{deviceName == "cuda"  ? KfDeviceCuda
                    : deviceName == "cpu" ? KfDeviceCpu
                                          : KfDeviceSim,
                    maxElements, show};
  // It keeps the context open between trials.
  kf::Device opener(settings.device);
  std::atomic<uint64_t> next = 0;
  std::mutex reporting;
  std::map<std::string, int> schedules, forms;
  uint64_t failures = 0, done = 0;
  auto work = [&] {
    for (uint64_t i = next++; i < count; i = next++) {
      Trial trial(firstSeed + i, settings);
      std::string failure;
      try {
        failure = (steps      ? trial.runLoop()
                   : gradient ? trial.runGradient()
                              : trial.run())
                      .describe();
      } catch (const kf::Error &error) {
        failure = error.what();
      }
      std::scoped_lock lock(reporting);
      for (const auto &[kernel, schedule] : trial.launches)
        ++schedules[schedule];
      for (const std::string &form : trial.forms)
        ++forms[form];
      if (++done % 100 == 0)
        std::cerr << done << " done\n";
      if (failure.empty())
        continue;
      ++failures;
      std::cout << "FAILED: " << failure << "\n"
                << trial.description << "// launches: "
                << join(trial.launches, [](const auto &launch) { return launch.first; })
                << "\n// again: " << argv[0] << " --device " << deviceName
                << (steps      ? " --steps"
                    : gradient ? " --gradient"
                               : "")
                << " --max-elements " << maxElements << " --count 1 --first " << trial.seed
                << "\n\n"
                << std::flush;
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(jobs);
  for (unsigned i = 0; i < jobs; ++i)
    threads.emplace_back(work);
  for (std::thread &thread : threads)
    thread.join();
  auto tally = [](const auto &entry) { return concatenate(entry.second, " ", entry.first); };
  std::cout << count - failures << " of " << count
            << " programs agree. Launches: " << join(schedules, tally) << "\n";
  if (!forms.empty())
    std::cout << "Split as: " << join(forms, tally) << "\n";
  return failures == 0 ? 0 : 1;
}
