// The calls through which instrumented code reaches the scheduler.
#pragma once

#include <cstdint>

namespace kernelfuse::simulator {

enum class Register : uint32_t { Thread, Block, Threads, Blocks, BlockY };

/// What all lanes of a warp do together.
enum class Exchange : uint32_t { ShuffleUp, ShuffleDown, ShuffleIndex, Ballot };

enum class Touch : uint32_t { Load, Store, Poll, Post, Prefetch };

/// `site` numbers the instruction, so that threads can be seen to wait at different ones.
namespace hooks {
uint32_t readRegister(Register which);
void *getSharedMemory();
void barrier(uint32_t site);
void clusterBarrier(uint32_t site);
/// Gives the same place in the shared memory of the cluster's block with this rank.
void *mapShared(void *own, uint32_t rank);
uint32_t exchange(uint32_t site, Exchange kind, uint32_t value, uint32_t operand);
/// Comes before each access.
void touch(uint64_t address, uint32_t bytes, uint32_t alignment, Touch kind, uint32_t isShared);
} // namespace hooks

/// Runs a kernel as one thread, with one value for each parameter.
using Entry = void (*)(const int64_t *values);

} // namespace kernelfuse::simulator
