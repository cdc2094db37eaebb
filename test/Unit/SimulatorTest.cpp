// Each fault that the simulator exists to catch, in a kernel written by hand, beside its cure.

#include "kernelfuse/Simulator/Simulator.h"
#include "Harness.h"

#include <set>

namespace kernelfuse::testing {
namespace {

struct Outcome {
  Status status;
  std::vector<int32_t> words;
};

/// `body` sees the thread as %t, the block as %b, and a buffer of 64 zeroed i32 as %p.
Outcome simulate(const std::string &body, uint32_t blocks, uint32_t threads, uint64_t seed = 0,
                 const std::string &attributes = "") {
  std::string module = R"(
@shared = internal addrspace(3) global [64 x i32] undef
define ptx_kernel void @k(ptr addrspace(1) %p) )" +
                       attributes + R"( {
entry:
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
)" + body + "\nret void\n}";
  std::shared_ptr<Device> device = createSimulator(seed);
  Words buffer(*device, std::vector<int32_t>(64));
  format::KernelT description{{}, "k", "", threads, {}};
  Launch launch{take(device->load({"k", 90, {}, {}, module})),
                &description,
                blocks,
                {reinterpret_cast<int64_t>(buffer.view.data)}};
  Run run{{launch}};
  Status status = take(device->createGraph())->launch(nullptr, &run);
  return {status, buffer.get()};
}

const std::string barrier = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";

/// Block %id waits until word 0 holds its number, and then passes the turn on.
const std::string chain = R"(
  br label %wait
wait:
  %turn = load atomic i32, ptr addrspace(1) %p monotonic, align 4
  %mine = icmp eq i32 %turn, %id
  br i1 %mine, label %pass, label %wait
pass:
  %next = add i32 %id, 1
  store atomic i32 %next, ptr addrspace(1) %p monotonic, align 4)";

TEST(Simulator, ReportsDeadlockWhenBlocksWaitByIndex) {
  Outcome outcome = simulate("%id = add i32 %b, 0" + chain, /*blocks=*/8192, /*threads=*/1);
  EXPECT_TRUE(mentions(outcome.status, "deadlock")) << outcome.status.describe();
}

TEST(Simulator, RunsTheSameWaitByTicket) {
  Outcome outcome = simulate("%q = getelementptr i32, ptr addrspace(1) %p, i32 1\n"
                             "%id = atomicrmw add ptr addrspace(1) %q, i32 1 monotonic" +
                                 chain,
                             200, 1);
  check(outcome.status);
  EXPECT_EQ(outcome.words[0], 200);
}

std::string onlyBelow(int limit, const std::string &code) {
  return concatenate("%c = icmp ult i32 %t, ", limit,
                     "\nbr i1 %c, label %some, label %all\nsome:\n", code,
                     "\nbr label %all\nall:\n");
}

TEST(Simulator, ReportsBarrierThatSomeThreadsNeverReach) {
  check(simulate(onlyBelow(64, barrier), 2, 64).status);
  EXPECT_TRUE(mentions(simulate(onlyBelow(40, barrier), 2, 64).status,
                       "barrier that thread 40 never reaches"));
  EXPECT_TRUE(mentions(simulate(onlyBelow(32, barrier) + barrier, 2, 64).status,
                       "barrier that thread 32 never reaches"));
}

const std::string clusterBarrier = "call void @llvm.nvvm.barrier.cluster.arrive()\n"
                                   "call void @llvm.nvvm.barrier.cluster.wait()\n";

Status simulateInPairs(const std::string &body, uint32_t blocks) {
  return simulate(body, blocks, 32, 1, R"("nvvm.cluster_dim"="2,1,1")").status;
}

TEST(Simulator, ReportsReachingIntoABlockThatMayNotRun) {
  std::string reach = R"(
    %own = and i32 %b, 1
    %other = xor i32 %own, 1
    %q = call ptr addrspace(7) @llvm.nvvm.mapa.shared.cluster(ptr addrspace(3) @shared, i32 %other)
    store i64 1, ptr addrspace(7) %q
  )";
  check(simulateInPairs(clusterBarrier + reach + clusterBarrier, 6));
  EXPECT_TRUE(mentions(simulateInPairs(reach + clusterBarrier, 6), "which may not be running"));
  EXPECT_TRUE(mentions(simulateInPairs(clusterBarrier + reach, 200), "which may not be running"));
}

TEST(Simulator, ReportsFaultsOfClusters) {
  EXPECT_TRUE(mentions(simulateInPairs(clusterBarrier, 3), "not whole clusters of 2"));
  EXPECT_TRUE(mentions(simulateInPairs(onlyBelow(9, clusterBarrier), 2), "thread 9 never reaches"));
}

TEST(Simulator, ReportsShuffleThatSomeLanesNeverReach) {
  std::string shuffle = "%v = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %t, i32 0, i32 31)";
  check(simulate(onlyBelow(32, shuffle), 1, 64).status);
  EXPECT_TRUE(
      mentions(simulate(onlyBelow(7, shuffle), 1, 64).status, "lane 7 of its warp never reaches"));
}

TEST(Simulator, ReportsAccessOutsideABuffer) {
  auto at = [](int offset, const std::string &access) {
    return simulate(concatenate("%q = getelementptr i8, ptr addrspace(1) %p, i32 ", offset, "\n",
                                access),
                    1, 1)
        .status;
  };
  std::string load = "%v = load i32, ptr addrspace(1) %q",
              store = "store i32 1, ptr addrspace(1) %q";
  check(at(252, load));
  EXPECT_TRUE(mentions(
      at(256, load), "reads 4 bytes outside any buffer, at offset 256 from a buffer of 256 bytes"));
  EXPECT_TRUE(mentions(at(-4, store), "writes 4 bytes outside any buffer"));
  EXPECT_TRUE(mentions(at(2, store), "misaligned"));
  EXPECT_TRUE(mentions(at(8, "%v = load <4 x i32>, ptr addrspace(1) %q, align 16"), "misaligned"));
}

TEST(Simulator, ReportsAccessOutsideSharedMemory) {
  std::string store =
      "%s = getelementptr i32, ptr addrspace(3) @shared, i32 %t\nstore i32 1, ptr addrspace(3) %s";
  check(simulate(store, 1, 64).status);
  EXPECT_TRUE(
      mentions(simulate(store, 1, 65).status, "at offset 256 in shared memory of 256 bytes"));
}

TEST(Simulator, PoisonsFreshMemory) {
  auto poison = static_cast<int32_t>(poisonPattern * 0x10001U);
  Memory fresh = take(createSimulator()->allocate(8));
  EXPECT_EQ(static_cast<int32_t *>(fresh.get())[1], poison);
  EXPECT_EQ(
      simulate("%v = load i32, ptr addrspace(3) @shared\nstore i32 %v, ptr addrspace(1) %p", 1, 1)
          .words[0],
      poison);
}

TEST(Simulator, ExposesAMissingBarrier) {
  auto exchange = [](const std::string &between) {
    return "%s = getelementptr i32, ptr addrspace(3) @shared, i32 %t\nstore i32 1, ptr "
           "addrspace(3) %s\n" +
           between +
           "%o = xor i32 %t, 32\n%r = getelementptr i32, ptr addrspace(3) @shared, i32 %o\n%v = "
           "load i32, ptr addrspace(3) %r\n"
           "%q = getelementptr i32, ptr addrspace(1) %p, i32 %t\nstore i32 %v, ptr addrspace(1) %q";
  };
  EXPECT_EQ(simulate(exchange(barrier), 1, 64).words, std::vector<int32_t>(64, 1));
  EXPECT_NE(simulate(exchange(""), 1, 64).words, std::vector<int32_t>(64, 1));
}

TEST(Simulator, SeedDecidesTheOrder) {
  std::string arrivals =
      "%n = atomicrmw add ptr addrspace(1) %p, i32 1 monotonic\n%i = add i32 %n, 1\n"
      "%q = getelementptr i32, ptr addrspace(1) %p, i32 %i\nstore i32 %b, ptr addrspace(1) %q";
  std::set<std::vector<int32_t>> orders;
  for (uint64_t seed : {1, 2, 3, 1, 2, 3})
    orders.insert(simulate(arrivals, 60, 1, seed).words);
  EXPECT_EQ(orders.size(), 3U);
}

} // namespace
} // namespace kernelfuse::testing
