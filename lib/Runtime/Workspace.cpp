// The scratch memory of a sequence of runs.

#include "Workspace.h"

#include "Evaluate.h"
#include "Parameters.h"
#include "kernelfuse/Runtime/Overlap.h"
#include "kernelfuse/Support/Hardware.h"

#include <bit>

namespace kernelfuse {

using format::AllocationKind;

Result<bool> Workspace::Block::reserve(int64_t needed, const Allocator &allocate) {
  if (needed <= bytes)
    return false;
  // A block that has to grow may well grow again, so a small one is given room to.
  constexpr int64_t small = int64_t{64} << 20;
  if (bytes > 0 && needed < small)
    needed = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(needed)));
  KERNELFUSE_LET(fresh, allocate(needed));
  *this = {fresh, needed};
  return true;
}

static Allocator getAllocator(Device &device) {
  return [&device](size_t bytes) { return device.allocate(bytes); };
}

Result<void *> Workspace::findTemporaries(Device &device, const format::PlanT &plan,
                                          const BoundOperands &bound, const Temporaries &source) {
  int64_t needed = bound.layout.temporaryBytes;
  void *memory = source.memory;
  if (!memory) {
    auto reserve = [&] {
      return temporaries.reserve(needed, source.allocate ? source.allocate : getAllocator(device))
          .getStatus();
    };
    if (needed > temporaries.bytes)
      KERNELFUSE_TRY(device.enter(reserve));
    memory = temporaries.memory.get();
  } else if (source.bytes < static_cast<size_t>(needed)) {
    return invalidInput("'", plan.name, "' needs ", needed, " bytes for temporaries, but got ",
                        source.bytes, "; give it that many");
  } else {
    KERNELFUSE_TRY(
        checkTemporaries(plan, bound.operands, {ElementType::I8, memory, {needed}, {1}}));
  }
  if (reinterpret_cast<uintptr_t>(memory) % vectorBytes != 0)
    return invalidInput("the memory for the temporaries of '", plan.name,
                        "' is misaligned; align it to ", vectorBytes, " bytes");
  return memory;
}

Result<Run> Workspace::prepare(const Executable &executable, const BoundOperands &bound,
                               const Temporaries &source) {
  Device &device = executable.getDevice();
  const format::PlanT &plan = executable.getPlan();
  const ScratchLayout &layout = bound.layout;
  KERNELFUSE_LET(temporary, findTemporaries(device, plan, bound, source));
  KERNELFUSE_LET(isLastingNew, lasting.reserve(layout.lastingBytes, getAllocator(device)));
  KERNELFUSE_LET(areTablesNew,
                 tables.reserve(getTableBytes(plan, bound.selection), getAllocator(device)));
  Run run{bound.launches, {temporaries.memory, lasting.memory, tables.memory}};

  std::vector<int64_t> addresses(plan.allocations.size());
  std::vector<int64_t> laidOut = bound.selection.states;
  std::vector<int64_t> constants;
  for (int64_t i = 0; i < std::ssize(addresses); ++i) {
    if (layout.offsets[i] < 0)
      continue;
    const format::AllocationT &allocation = *plan.allocations[i];
    bool lasts = allocation.kind != AllocationKind::Temporary;
    addresses[i] =
        reinterpret_cast<int64_t>(lasts ? lasting.memory.get() : temporary) + layout.offsets[i];
    if (lasts)
      laidOut.insert(laidOut.end(), {i, layout.offsets[i]});
    if (lasts && !allocation.contents.empty() && bound.selection.bytes[i] > 0)
      constants.push_back(i);
  }
  // Look-back state leaves itself ready for another run, but only in the same place.
  if (layout.lastingBytes > 0 && (isLastingNew || laidOut != lastingLayout)) {
    run.writes.push_back({lasting.memory.get(), static_cast<size_t>(layout.lastingBytes)});
    for (int64_t i : constants) {
      const auto &contents = plan.allocations[i]->contents;
      run.writes.push_back({reinterpret_cast<void *>(addresses[i]),
                            std::min<size_t>(contents.size(), bound.selection.bytes[i]),
                            std::make_shared<std::vector<char>>(contents.begin(), contents.end())});
    }
    lastingLayout = std::move(laidOut);
  }

  std::vector<int64_t> values = bound.values;
  evaluateAgain(plan, executable.getAddressUses().nodes, bound.operands, addresses, values);
  std::vector<char> rows = passParameters(plan, bound.selection, std::move(values),
                                          std::move(addresses), tables.memory.get(), run.launches);
  if (!rows.empty() && (areTablesNew || !tableContents || rows != *tableContents)) {
    tableContents = std::make_shared<std::vector<char>>(std::move(rows));
    run.writes.push_back({tables.memory.get(), tableContents->size(), tableContents});
  }

  auto start = reinterpret_cast<uintptr_t>(temporary);
  run.borrowed.reserve(bound.operands.size() + 1);
  run.borrowed.push_back({start, start + layout.temporaryBytes});
  for (const Tensor &operand : bound.operands)
    run.borrowed.push_back(operand.getRange());
  return run;
}

void Workspace::forgetContents() {
  lastingLayout.clear();
  tableContents.reset();
}

} // namespace kernelfuse
