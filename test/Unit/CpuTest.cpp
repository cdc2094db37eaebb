// The CPU's threads, and its copies of blocks.

#include "kernelfuse/Cpu/CodeGenerator.h"
#include "kernelfuse/Cpu/Threads.h"
#include "kernelfuse/Target/CpuKernel.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <map>
#include <numeric>
#include <thread>

namespace kernelfuse::cpu {
namespace {

/// With these files in the place of /proc and /sys.
unsigned countWith(const std::map<std::string, std::string> &files) {
  std::filesystem::path root = concatenate(::testing::TempDir(), "cgroups-", getpid());
  for (const auto &[name, text] : files) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  }
  unsigned threads = *countThreads(root.string() + "/");
  remove_all(root);
  return threads;
}

TEST(CpuThreads, AQuotaOfAnyGroupAroundTheProcessBoundsThem) {
  unsigned all = countWith({});
  auto inVersion2 = [](const std::string &outer) {
    return countWith({{"proc/self/cgroup", "0::/a/b"},
                      {"sys/fs/cgroup/a/b/cpu.max", "max 100000"},
                      {"sys/fs/cgroup/a/cpu.max", outer}});
  };
  EXPECT_EQ(inVersion2("max 100000"), all);
  EXPECT_EQ(inVersion2("50000 100000"), 1U);
  EXPECT_EQ(inVersion2("150000 100000"), std::min(all, 2U));
  auto inVersion1 = [](const std::string &quota) {
    return countWith({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/id"},
                      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
                      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(inVersion1("-1"), all);
  EXPECT_EQ(inVersion1("100000"), 1U);
}

TEST(CpuThreads, AffinityBoundsThem) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(countWith({}), 1U);
  }).join();
}

TEST(CpuThreads, EachTaskRunsOnceForCallersThatShareThePool) {
  std::vector<std::jthread> callers;
  for (unsigned threads : {1, 2, 5, 16})
    callers.emplace_back([threads] {
      for (uint32_t tasks = 0; tasks < 200; ++tasks) {
        std::vector<int> runs(tasks);
        runTasks(tasks, threads, [&](uint32_t task) { ++runs[task]; });
        EXPECT_EQ(runs, std::vector(tasks, 1));
      }
    });
}

template <typename T>
void checkCopies() {
  auto *copy = reinterpret_cast<BlockCopy *>(findFunction(getBlockCopyName(sizeof(T))));
  constexpr int64_t pitch = 80;
  std::vector<T> from(pitch * pitch);
  std::iota(from.begin(), from.end(), T{1});
  constexpr std::array<std::pair<int64_t, int64_t>, 3> strides{
      {{pitch, 1}, {1, pitch}, {2, pitch}}};
  for (auto [toRow, toColumn] : strides)
    for (auto [fromRow, fromColumn] : strides)
      for (int64_t rows : {-1, 1, 3, 16, 23, 39})
        for (int64_t columns : {0, 1, 2, 15, 32, 37}) {
          std::vector<T> found(from.size()), wanted(from.size());
          copy(found.data(), toRow, toColumn, from.data(), fromRow, fromColumn, rows, columns);
          for (int64_t i = 0; i < rows; ++i)
            for (int64_t j = 0; j < columns; ++j)
              wanted[i * toRow + j * toColumn] = from[i * fromRow + j * fromColumn];
          ASSERT_EQ(found, wanted) << rows << " x " << columns << " of " << sizeof(T) << " bytes";
        }
}

TEST(BlockCopies, MoveExactlyTheMatrix) {
  checkCopies<uint8_t>();
  checkCopies<uint16_t>();
  checkCopies<uint32_t>();
  checkCopies<uint64_t>();
}

} // namespace
} // namespace kernelfuse::cpu
