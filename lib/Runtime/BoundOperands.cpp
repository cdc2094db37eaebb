// Takes operands, and chooses their launches.

#include "BoundOperands.h"

#include "kernelfuse/Runtime/Operands.h"
#include "kernelfuse/Runtime/Overlap.h"
#include "kernelfuse/Support/Hardware.h"

#include <cstring>

namespace kernelfuse {

Result<BoundOperands> BoundOperands::create(const Executable &executable,
                                            std::vector<Tensor> arguments,
                                            std::vector<Tensor> results) {
  const format::PlanT &plan = executable.getPlan();
  KERNELFUSE_LET(shapes, inferResultShapes(plan, arguments));
  KERNELFUSE_TRY(checkResults(plan, results, shapes));

  BoundOperands bound{std::move(arguments),
                      std::make_unique<std::vector<int64_t>>(plan.arguments.size())};
  std::ranges::move(results, std::back_inserter(bound.operands));
  for (size_t i = 0; i < bound.operands.size(); ++i) {
    Tensor &operand = bound.operands[i];
    if (i < plan.arguments.size() && plan.arguments[i]->scalar)
      operand.data = std::memcpy(&(*bound.scalars)[i], operand.data, getByteSize(operand.type));
    KERNELFUSE_TRY(checkData(plan, i, operand));
  }
  KERNELFUSE_TRY(checkOverlaps(plan, bound.operands));
  if (executable.getInterpreter())
    return bound;

  KERNELFUSE_TRY(bound.chooseLaunches(executable, maxClusterBlocks));
  return bound;
}

Result<std::vector<uint32_t>> findChosenKernels(const format::PlanT &plan,
                                                std::span<const Tensor> arguments,
                                                std::span<const Tensor> results) {
  KERNELFUSE_LET(shapes, inferResultShapes(plan, arguments));
  KERNELFUSE_TRY(checkResults(plan, results, shapes));
  std::vector<Tensor> operands(arguments.begin(), arguments.end());
  operands.insert(operands.end(), results.begin(), results.end());
  KERNELFUSE_LET(chosen, selectVariants(plan, operands, maxClusterBlocks));
  std::vector<uint32_t> kernels;
  kernels.reserve(chosen.nodes.size());
  for (const LaunchNode &node : chosen.nodes)
    kernels.push_back(chosen.getLaunch(node).kernel);
  sortDistinct(kernels);
  return kernels;
}

Status BoundOperands::chooseLaunches(const Executable &executable, uint32_t mostBlocks) {
  const format::PlanT &plan = executable.getPlan();
  KERNELFUSE_LET(chosen, selectVariants(plan, operands, mostBlocks));
  KERNELFUSE_LET(laidOut, layOutScratch(plan, chosen));
  launches.clear();
  for (const LaunchNode &node : chosen.nodes) {
    uint32_t index = chosen.getLaunch(node).kernel;
    KERNELFUSE_LET(kernel, executable.getKernel(index));
    if (!kernel->fitsDevice)
      return chooseLaunches(executable, plan.kernels[index]->cluster_blocks - 1);
    auto grid = static_cast<uint32_t>(chosen.cohorts[node.cohort].grids[node.launch]);
    launches.push_back({kernel, plan.kernels[index].get(), grid, {}, node.after});
  }
  selection = std::move(chosen);
  layout = std::move(laidOut);
  return {};
}

} // namespace kernelfuse
