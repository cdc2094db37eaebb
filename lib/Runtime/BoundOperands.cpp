// Takes operands, and chooses their launches.

#include "BoundOperands.h"

#include "Evaluate.h"
#include "kernelfuse/Runtime/Operands.h"
#include "kernelfuse/Runtime/Overlap.h"
#include "kernelfuse/Support/Hardware.h"

#include <algorithm>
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
  bound.values = evaluate(plan, bound.operands);
  if (executable.getInterpreter())
    return bound;

  KERNELFUSE_TRY(bound.chooseLaunches(executable, maxClusterBlocks));
  return bound;
}

bool BoundOperands::isLike(const format::PlanT &plan, std::span<const Tensor> arguments,
                           std::span<const Tensor> results, bool comparesAddresses) const {
  if (arguments.size() != plan.arguments.size() || results.size() != plan.results.size())
    return false;
  // New addresses are most likely to show in a result.
  for (size_t i = operands.size(); i-- > 0;) {
    const Tensor &own = operands[i];
    const Tensor &given = i < arguments.size() ? arguments[i] : results[i - arguments.size()];
    bool isScalar = i < arguments.size() && plan.arguments[i]->scalar;
    bool isFlag = i >= arguments.size() && plan.results[i - arguments.size()]->assertion;
    if ((comparesAddresses && !isScalar && !isFlag && given.data != own.data) ||
        given.type != own.type || given.shape != own.shape || given.strides != own.strides)
      return false;
    if (isScalar && (!given.data || std::memcmp(given.data, own.data, getByteSize(own.type)) != 0))
      return false;
  }
  return true;
}

bool BoundOperands::move(const Executable &executable, std::span<Tensor> arguments,
                         std::span<Tensor> results) {
  const format::PlanT &plan = executable.getPlan();
  const AddressUses &uses = executable.getAddressUses();
  if (uses.hasBatches || !isLike(plan, arguments, results, /*comparesAddresses=*/false))
    return false;
  auto swapAddresses = [&] {
    for (size_t i = 0; i < arguments.size(); ++i)
      if (!plan.arguments[i]->scalar)
        std::swap(operands[i].data, arguments[i].data);
    for (size_t i = 0; i < results.size(); ++i)
      std::swap(operands[arguments.size() + i].data, results[i].data);
  };
  std::vector<int64_t> moved = values;
  swapAddresses();
  evaluateAgain(plan, uses.nodes, operands, {}, moved);
  bool holds = std::ranges::all_of(uses.deciding,
                                   [&](uint32_t node) { return moved[node] == values[node]; });
  for (size_t i = 0; holds && i < operands.size(); ++i)
    holds = checkData(plan, i, operands[i]).ok();
  if (!holds || !checkOverlaps(plan, operands).ok()) {
    swapAddresses();
    return false;
  }
  values = std::move(moved);
  return true;
}

Result<std::vector<ChosenLaunch>> findChosenLaunches(const format::PlanT &plan,
                                                     std::span<const Tensor> arguments,
                                                     std::span<const Tensor> results) {
  KERNELFUSE_LET(shapes, inferResultShapes(plan, arguments));
  KERNELFUSE_TRY(checkResults(plan, results, shapes));
  std::vector<Tensor> operands(arguments.begin(), arguments.end());
  operands.insert(operands.end(), results.begin(), results.end());
  std::vector<int64_t> values = evaluate(plan, operands);
  KERNELFUSE_LET(chosen, selectVariants(plan, values, maxClusterBlocks));
  std::vector<ChosenLaunch> launches;
  for (const LaunchNode &node : chosen.nodes) {
    const Cohort &cohort = chosen.cohorts[node.cohort];
    const format::LaunchT &launch = chosen.getLaunch(node);
    const auto &variants = cohort.dispatch->variants;
    auto variant =
        std::ranges::find(variants, cohort.variant, &std::unique_ptr<format::VariantT>::get);
    launches.push_back({cohort.dispatchNumber, static_cast<uint32_t>(variant - variants.begin()),
                        node.launch, launch.kernel, cohort.members.size()});
    evaluateMember(plan, *cohort.dispatch, cohort.members.front(), {}, values);
    for (const auto *nodes : {&launch.values, &launch.row})
      for (uint32_t own : *nodes)
        launches.back().values.push_back(values[own]);
  }
  return launches;
}

Status BoundOperands::chooseLaunches(const Executable &executable, uint32_t mostBlocks) {
  const format::PlanT &plan = executable.getPlan();
  KERNELFUSE_LET(chosen, selectVariants(plan, values, mostBlocks));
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
