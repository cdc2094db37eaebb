// Runs one launch, with a fiber for each resident thread.
#pragma once

#include "Heap.h"
#include "Hooks.h"

#include <random>

namespace kernelfuse::simulator {

struct Grid {
  std::string kernel;
  Entry entry;
  const int64_t *values;
  uint32_t blocks, threads, clusterBlocks;
  size_t sharedBytes, stackBytes;
};

Status runGrid(const Grid &grid, const Heap &heap, std::mt19937_64 &random);

} // namespace kernelfuse::simulator
