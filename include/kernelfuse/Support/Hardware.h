// What holds on every GPU. Target/Architecture.h has what differs.
#pragma once

namespace kernelfuse {

constexpr int warpLanes = 32;
/// Those of a multiprocessor, among which its warps are distributed.
constexpr int schedulers = 4;
/// The widest access of one thread, in bytes.
constexpr int vectorBytes = 16;
/// The banks of shared memory hold so many vectors side by side.
constexpr int vectorsInBanks = 8;
/// The unit in which memory moves. A write to part of one is slow.
constexpr int sectorBytes = 32;
/// The largest cluster that every GPU with clusters can run.
constexpr int maxClusterBlocks = 8;
/// The shared memory that a kernel may declare statically.
constexpr int maxSharedBytes = 48 << 10;

} // namespace kernelfuse
