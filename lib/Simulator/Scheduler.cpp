// Runs one launch. A thread runs until it reaches a barrier, a warp exchange or an atomic access,
// and a seeded choice then decides who goes next.

#include "Scheduler.h"
#include "kernelfuse/Support/Interrupt.h"

#include "kernelfuse/Support/Hardware.h"

#include <boost/context/detail/fcontext.hpp>

#include <algorithm>
#include <array>
#include <numeric>
#include <sys/mman.h>

namespace kernelfuse::simulator {

// Boost's own fiber unwinds its stack when it is dropped, which generated code cannot do.
namespace context = boost::context::detail;

static constexpr uint32_t maxResidentThreads = 4096;
/// A warp that has polled this often since anything was posted runs only if no other can.
static constexpr int pollsUntilIdle = 4;
/// If only such warps have run for this many rounds, they never will stop.
static constexpr int roundsUntilDeadlock = 2000;

namespace {

enum class Waiting : uint8_t { No, ForWarp, ForBlock, ForCluster, Finished };

struct Thread {
  context::fcontext_t fiber = nullptr;
  Waiting waiting = Waiting::No;
  Exchange exchange = Exchange::Ballot;
  uint32_t site = 0, value = 0, operand = 0, received = 0;
};

struct Block;

struct Warp {
  Block *block;
  std::span<Thread> lanes;
  bool canRun = true, polled = false;
  int polls = 0;
  /// The count of posts when `polls` began.
  uint64_t postsSeen = 0;
};

/// A place for a resident block, which one block after another takes.
struct Block {
  uint32_t index = 0;
  bool isResident = false;
  /// Whether a barrier has shown that all the blocks of its cluster have started.
  bool hasJoined = false;
  /// Just itself, for a kernel without clusters.
  std::span<Block> cluster;
  /// Slow blocks make others wait, which is when look-back gets interesting.
  uint32_t slowness = 1;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Memory stacks;
  struct alignas(vectorBytes) Line {
    std::array<char, vectorBytes> bytes;
  };
  std::vector<Line> shared;
};

constexpr uint64_t touchesPerCheck = 1 << 16;

class Scheduler {
public:
  Scheduler(const Grid &grid, const Heap &heap, std::mt19937_64 &random)
      : grid(grid), heap(heap), random(random) {}
  Status run();

  void yield(Waiting waiting, uint32_t site = 0);
  void touch(uintptr_t address, uint32_t bytes, uint32_t alignment, Touch kind, bool isShared);
  void *mapShared(void *own, uint32_t rank);
  uint32_t getThreadIndex() const { return thread - warp->block->threads.data(); }

  const Grid &grid;
  Warp *warp = nullptr;
  Thread *thread = nullptr;
  context::fcontext_t home = nullptr;

private:
  Status createBlock(Block &block) const;
  void start(Block &block, uint32_t index);
  void startCluster(std::span<Block> cluster);
  void release(std::span<Block> waiting, const Thread &like);
  void runWarp(Warp &turn);
  void resolveWarp(Warp &stopped);
  void resolveBlock(Block &block);
  bool isIdle(Warp &candidate) const;
  template <typename... Parts>
  void fail(const Block &block, const Parts &...parts) {
    if (failure.ok())
      failure = makeError(StatusCode::DeviceFailure, "kernel '", grid.kernel, "', block ",
                          block.index, ": ", parts...);
  }

  const Heap &heap;
  std::mt19937_64 &random;
  std::vector<Block> blocks;
  std::vector<uint32_t> unstarted;
  std::array<Range, 4> recentBuffers;
  uint64_t posts = 0, touches = 0;
  Status failure;
};

thread_local Scheduler *current = nullptr;

} // namespace

static void runThread(context::transfer_t from) {
  current->home = from.fctx;
  current->grid.entry(current->grid.values);
  current->yield(Waiting::Finished);
}

void Scheduler::yield(Waiting waiting, uint32_t site) {
  thread->waiting = waiting;
  thread->site = site;
  context::fcontext_t resumedBy = context::jump_fcontext(home, nullptr).fctx;
  home = resumedBy;
}

void Scheduler::touch(uintptr_t address, uint32_t bytes, uint32_t alignment, Touch kind,
                      bool isShared) {
  auto holds = [&](const Range &range) { return range.holds(address, bytes); };
  auto shared = reinterpret_cast<uintptr_t>(warp->block->shared.data());
  Range nearest{shared, shared + grid.sharedBytes};
  if (!isShared) {
    auto *recent = std::ranges::find_if(recentBuffers, holds);
    if (recent == recentBuffers.end()) {
      recent = std::shift_right(recentBuffers.begin(), recentBuffers.end(), 1) - 1;
      *recent = heap.find(address);
    }
    nearest = *recent;
  }
  if (!holds(nearest) || address % alignment != 0) {
    fail(*warp->block, "thread ", getThreadIndex(),
         kind == Touch::Store || kind == Touch::Post ? " writes " : " reads ", bytes, " bytes ",
         holds(nearest) ? "at a misaligned address" : "outside any buffer", ", at offset ",
         static_cast<int64_t>(address - nearest.begin),
         isShared ? " in shared memory of " : " from a buffer of ", nearest.end - nearest.begin,
         " bytes");
    yield(Waiting::Finished);
  }
  // The caller's check needs the thread's own stack.
  if (++touches % touchesPerCheck == 0)
    yield(Waiting::No);
  if (kind != Touch::Poll && kind != Touch::Post)
    return;
  warp->polled |= kind == Touch::Poll;
  yield(Waiting::No);
  posts += kind == Touch::Post;
}

void *Scheduler::mapShared(void *own, uint32_t rank) {
  Block &block = *warp->block;
  touch(reinterpret_cast<uintptr_t>(own), 8, 8, Touch::Post, /*isShared=*/true);
  if (rank >= block.cluster.size() || !block.hasJoined || !block.cluster[rank].isResident) {
    fail(block, "thread ", getThreadIndex(), " reaches into block ", rank,
         " of its cluster, which may not be running");
    yield(Waiting::Finished);
  }
  auto getShared = [](Block &owner) { return reinterpret_cast<char *>(owner.shared.data()); };
  return getShared(block.cluster[rank]) + (static_cast<char *>(own) - getShared(block));
}

Status Scheduler::createBlock(Block &block) const {
  size_t bytes = grid.stackBytes * grid.threads;
  void *stacks = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stacks == MAP_FAILED)
    return makeError(StatusCode::OutOfMemory,
                     "the simulator has no address space for its threads; raise ulimit -v");
  // Each thread touches a page or two, so huge pages would be nearly all waste.
  madvise(stacks, bytes, MADV_NOHUGEPAGE);
  block.stacks = Memory(stacks, [bytes](void *dropped) { munmap(dropped, bytes); });
  block.threads.resize(grid.threads);
  block.shared.resize(grid.sharedBytes / vectorBytes + 1);
  for (uint32_t first = 0; first < grid.threads; first += warpLanes)
    block.warps.push_back(
        {&block, std::span(block.threads)
                     .subspan(first, std::min<uint32_t>(warpLanes, grid.threads - first))});
  return {};
}

void Scheduler::start(Block &block, uint32_t index) {
  block.isResident = true;
  block.hasJoined = false;
  block.index = index;
  block.slowness = random() % 8 == 0 ? 32 : 1;
  poison(block.shared.data(), grid.sharedBytes);
  for (size_t i = 0; i < block.threads.size(); ++i) {
    // Staggered, so that the tops of the stacks fall in different sets of the host's cache.
    size_t size = grid.stackBytes - i % warpLanes * 128;
    block.threads[i] = {context::make_fcontext(
        static_cast<char *>(block.stacks.get()) + i * grid.stackBytes + size, size, runThread)};
  }
  for (Warp &each : block.warps)
    each = {&block, each.lanes};
}

void Scheduler::startCluster(std::span<Block> cluster) {
  if (unstarted.empty())
    return;
  for (uint32_t rank = 0; rank < cluster.size(); ++rank)
    start(cluster[rank], unstarted.back() * grid.clusterBlocks + rank);
  unstarted.pop_back();
}

/// Lets the blocks past the barrier at which `like` waits, where all their threads must be.
void Scheduler::release(std::span<Block> waiting, const Thread &like) {
  Waiting kind = like.waiting;
  uint32_t site = like.site;
  for (Block &block : waiting) {
    auto absent = std::ranges::find_if(block.threads, [&](const Thread &other) {
      return other.waiting != kind || other.site != site;
    });
    if (absent != block.threads.end())
      return fail(block, "others wait at a barrier that thread ", absent - block.threads.begin(),
                  " never reaches");
    for (Thread &each : block.threads)
      each.waiting = Waiting::No;
    for (Warp &each : block.warps)
      each.canRun = true;
    block.hasJoined |= kind == Waiting::ForCluster;
  }
}

void Scheduler::resolveBlock(Block &block) {
  auto canRun = [](const Block &each) { return std::ranges::any_of(each.warps, &Warp::canRun); };
  if (canRun(block))
    return;
  auto waiter = std::ranges::find(block.threads, Waiting::ForBlock, &Thread::waiting);
  if (waiter != block.threads.end())
    return release({&block, 1}, *waiter);
  block.isResident = std::ranges::find(block.threads, Waiting::ForCluster, &Thread::waiting) !=
                     block.threads.end();
  if (std::ranges::any_of(block.cluster, canRun))
    return;
  auto left = std::ranges::find_if(block.cluster, &Block::isResident);
  if (left == block.cluster.end())
    return startCluster(block.cluster);
  release(block.cluster, *std::ranges::find(left->threads, Waiting::ForCluster, &Thread::waiting));
}

/// Called when no lane of the warp can go on by itself.
void Scheduler::resolveWarp(Warp &stopped) {
  std::span<Thread> lanes = stopped.lanes;
  auto waiter = std::ranges::find(lanes, Waiting::ForWarp, &Thread::waiting);
  if (waiter == lanes.end()) {
    stopped.canRun = false;
    return resolveBlock(*stopped.block);
  }
  uint32_t ballot = 0;
  for (uint32_t lane = 0; lane < lanes.size(); ++lane) {
    if (lanes[lane].waiting != Waiting::ForWarp || lanes[lane].site != waiter->site)
      return fail(*stopped.block, "thread ", &*waiter - stopped.block->threads.data(),
                  " waits at a shuffle or vote that lane ", lane, " of its warp never reaches");
    ballot |= (lanes[lane].value & 1) << lane;
  }
  for (uint32_t lane = 0; lane < lanes.size(); ++lane) {
    Thread &each = lanes[lane];
    uint32_t source = each.operand % warpLanes;
    if (each.exchange != Exchange::ShuffleIndex)
      source = each.exchange == Exchange::ShuffleUp ? lane - source : lane + source;
    each.received = each.exchange == Exchange::Ballot
                        ? ballot
                        : lanes[source < lanes.size() ? source : lane].value;
    each.waiting = Waiting::No;
  }
}

bool Scheduler::isIdle(Warp &candidate) const {
  if (std::exchange(candidate.postsSeen, posts) != posts)
    candidate.polls = 0;
  return candidate.polls >= pollsUntilIdle;
}

/// Runs each lane that can to its next stop, a few times over.
void Scheduler::runWarp(Warp &turn) {
  warp = &turn;
  uint64_t choice = random();
  for (uint64_t steps = 1 + choice % 32; steps > 0 && turn.canRun && failure.ok(); --steps) {
    bool stopped = true;
    turn.polled = false;
    for (size_t i = 0; i < turn.lanes.size() && failure.ok(); ++i) {
      thread = &turn.lanes[(i + choice / 32) % turn.lanes.size()];
      if (thread->waiting == Waiting::No)
        thread->fiber = context::jump_fcontext(thread->fiber, nullptr).fctx;
      stopped &= thread->waiting != Waiting::No;
      if (touches >= touchesPerCheck && failure.ok()) {
        touches = 0;
        failure = checkInterrupt();
      }
    }
    turn.polls += turn.polled;
    if (stopped && failure.ok())
      resolveWarp(turn);
    if (turn.polled || !turn.block->isResident)
      return;
  }
}

Status Scheduler::run() {
  // A GPU promises no order of blocks, and no number of them at once.
  if (grid.blocks % grid.clusterBlocks != 0)
    return makeError(StatusCode::DeviceFailure, "kernel '", grid.kernel, "' has ", grid.blocks,
                     " blocks, which are not whole clusters of ", grid.clusterBlocks);
  unstarted.resize(grid.blocks / grid.clusterBlocks);
  std::iota(unstarted.begin(), unstarted.end(), 0);
  std::ranges::shuffle(unstarted, random);
  size_t residents = std::min<size_t>(
      unstarted.size(),
      1 + random() % std::max(maxResidentThreads / (grid.threads * grid.clusterBlocks), 2U));
  blocks.resize(residents * grid.clusterBlocks);
  for (size_t i = 0; i < residents; ++i) {
    std::span cluster = std::span(blocks).subspan(i * grid.clusterBlocks, grid.clusterBlocks);
    for (Block &block : cluster) {
      block.cluster = cluster;
      KERNELFUSE_TRY(createBlock(block));
    }
    startCluster(cluster);
  }
  std::vector<Warp *> busy, idle;
  for (int idleRounds = 0; failure.ok();) {
    busy.clear();
    idle.clear();
    for (Block &block : blocks)
      for (Warp &each : block.warps)
        if (block.isResident && each.canRun)
          (isIdle(each) ? idle : busy).push_back(&each);
    if (busy.empty() && idle.empty())
      break;
    idleRounds = busy.empty() ? idleRounds + 1 : 0;
    if (idleRounds > roundsUntilDeadlock)
      fail(
          *idle.front()->block,
          "deadlock: every resident block waits for memory that no running thread will write, and ",
          unstarted.size(), " block(s) cannot start");
    std::vector<Warp *> &round = busy.empty() ? idle : busy;
    std::ranges::shuffle(round, random);
    for (Warp *each : round)
      if (each->block->isResident && each->canRun &&
          (busy.empty() || random() % each->block->slowness == 0))
        runWarp(*each);
  }
  return failure;
}

Status runGrid(const Grid &grid, const Heap &heap, std::mt19937_64 &random) {
  Scheduler scheduler(grid, heap, random);
  current = &scheduler;
  Status status = scheduler.run();
  current = nullptr;
  return status;
}

uint32_t hooks::readRegister(Register which) {
  const Grid &grid = current->grid;
  return std::array{current->getThreadIndex(), current->warp->block->index, grid.threads,
                    grid.blocks, 0U}[static_cast<size_t>(which)];
}

void *hooks::getSharedMemory() { return current->warp->block->shared.data(); }

void hooks::barrier(uint32_t site) { current->yield(Waiting::ForBlock, site); }

void hooks::clusterBarrier(uint32_t site) { current->yield(Waiting::ForCluster, site); }

void *hooks::mapShared(void *own, uint32_t rank) { return current->mapShared(own, rank); }

uint32_t hooks::exchange(uint32_t site, Exchange kind, uint32_t value, uint32_t operand) {
  Thread &thread = *current->thread;
  thread.exchange = kind;
  thread.value = value;
  thread.operand = operand;
  current->yield(Waiting::ForWarp, site);
  return thread.received;
}

void hooks::touch(uint64_t address, uint32_t bytes, uint32_t alignment, Touch kind,
                  uint32_t isShared) {
  current->touch(address, bytes, alignment, kind, isShared != 0);
}

} // namespace kernelfuse::simulator
