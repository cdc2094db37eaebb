// kernel-batch-regions: lets independent regions share launches.

#include "Dependences.h"
#include "Members.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Plan/IR/Accesses.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Remarks.h"

#include <map>
#include <queue>

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELBATCHREGIONS
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::plan {

/// Unrelated regions save no bytes by merging, only a launch, so the result must stay small.
static constexpr size_t maxMergedOps = 256;

namespace {
/// Regions that will run as one.
struct Group {
  SmallVector<size_t, 1> regions;
  bool isBatch = false;
};

/// A region's depth is the length of the longest chain of dependences before it. Only regions of
/// one depth are grouped: they are independent, and no cycle can arise between their groups.
class Batcher {
public:
  explicit Batcher(ProgramOp program)
      : program(program), regions(program.getOps<FusedOp>()),
        dependences(findDependences(program, regions)) {
    for (ArrayRef<size_t> earlier : dependences) {
      size_t depth = 0;
      for (size_t other : earlier)
        depth = std::max(depth, depths[other] + 1);
      depths.push_back(depth);
    }
  }
  void groupByBody();
  void groupByShape(int64_t budget);
  void rewrite();

private:
  SmallVector<const Group *> getOrder() const;

  ProgramOp program;
  SmallVector<FusedOp> regions;
  SmallVector<SmallVector<size_t>> dependences;
  SmallVector<size_t> depths;
  SmallVector<Group> groups;
};
} // namespace

void Batcher::groupByBody() {
  std::map<std::pair<size_t, std::vector<uintptr_t>>,
           std::map<std::optional<std::vector<bool>>, Group>>
      bodies;
  for (auto [number, fused] : llvm::enumerate(regions)) {
    if (FusedOp(fused).isLoop()) {
      groups.push_back({{number}});
      continue;
    }
    Signature signature(fused);
    bodies[{depths[number], std::move(signature.code)}][signature.broadcasts].regions.push_back(
        number);
  }
  for (auto &layouts : llvm::make_second_range(bodies)) {
    if (auto singles = layouts.find(std::nullopt); singles != layouts.end() && layouts.size() > 1) {
      std::next(singles)->second.regions.append(singles->second.regions);
      layouts.erase(singles);
    }
    for (Group &group : llvm::make_second_range(layouts)) {
      llvm::sort(group.regions);
      group.isBatch = group.regions.size() > 1;
      groups.push_back(std::move(group));
    }
  }
  llvm::sort(groups,
             [](const Group &one, const Group &other) { return one.regions < other.regions; });
}

void Batcher::groupByShape(int64_t budget) {
  struct Open {
    Group *group = nullptr;
    size_t ops = 0;
    int64_t bytes = 0;
  };
  DenseMap<std::pair<size_t, ArrayRef<Value>>, Open> shapes;
  SmallVector<Values> sizes(regions.size());
  for (Group &group : groups) {
    size_t number = group.regions.front();
    FusedOp fused = regions[number];
    if (group.isBatch || fused.isLoop() || fused.getAxes().size() != fused.getSizes().size() ||
        !fused.getOps<ScanOp>().empty() || !fused.getOps<ReduceOp>().empty())
      continue;
    sizes[number] = fused.getSizes();
    Open own{&group, fused.getBody()->getOperations().size(), getParameterBytes(fused)};
    Open &open = shapes[{depths[number], sizes[number]}];
    if (!open.group || open.ops + own.ops > maxMergedOps || open.bytes + own.bytes > budget) {
      open = own;
      continue;
    }
    open = {open.group, open.ops + own.ops, open.bytes + own.bytes};
    open.group->regions.push_back(group.regions.pop_back_val());
  }
  llvm::erase_if(groups, [](const Group &group) { return group.regions.empty(); });
}

/// As close to the regions' own order as dependences allow, which keeps temporaries short-lived.
SmallVector<const Group *> Batcher::getOrder() const {
  SmallVector<size_t> groupOf(regions.size()), awaited(groups.size());
  for (auto [number, group] : llvm::enumerate(groups))
    for (size_t region : group.regions)
      groupOf[region] = number;
  SmallVector<SmallVector<size_t>> followers(groups.size());
  for (auto [region, earlier] : llvm::enumerate(dependences))
    for (size_t other : earlier) {
      followers[groupOf[other]].push_back(groupOf[region]);
      ++awaited[groupOf[region]];
    }

  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (auto [number, count] : llvm::enumerate(awaited))
    if (count == 0)
      ready.push(number);
  SmallVector<const Group *> order;
  while (!ready.empty()) {
    size_t next = ready.top();
    ready.pop();
    order.push_back(&groups[next]);
    for (size_t follower : followers[next])
      if (--awaited[follower] == 0)
        ready.push(follower);
  }
  return order;
}

/// Numbers the region's tensors of components from `first`, and gives the next free number.
static int renumberComponents(FusedOp fused, int first) {
  int next = first;
  for (Operation &op : *fused.getBody())
    if (std::optional<View> view = getView(&op); view && view->component) {
      ComponentAttr own = view->component;
      int tensor = first + own.getTensor();
      op.setAttr("component", ComponentAttr::get(op.getContext(), tensor, own.getIndex(),
                                                 own.getCount(), own.getChunk()));
      next = std::max(next, tensor + 1);
    }
  return next;
}

void Batcher::rewrite() {
  Block *body = program.getBody();
  Emitter host(program.getLoc(), body, /*straightLine=*/true);
  for (const Group *group : getOrder()) {
    auto members =
        llvm::map_to_vector(group->regions, [&](size_t number) { return regions[number]; });
    FusedOp first = members.front();
    if (members.size() > 1)
      remark::passed(first.getLoc(), remark::RemarkOpts::name("batch").category("fusion"))
          << concatenate(members.size(), " independent regions share one kernel");
    if (group->isBatch) {
      createBatch(members, host);
      continue;
    }
    first->moveBefore(body, body->end());
    int tensors = renumberComponents(first, 0);
    for (FusedOp other : llvm::drop_begin(members)) {
      tensors = renumberComponents(other, tensors);
      first.getBody()->getOperations().splice(first.getBody()->end(),
                                              other.getBody()->getOperations());
      first->setLoc(host.getFusedLoc({first.getLoc(), other.getLoc()}));
      other.erase();
    }
  }
  eraseDeadOps(*body);
}

namespace {
struct BatchRegions : impl::KernelBatchRegionsBase<BatchRegions> {
  void runOnOperation() override {
    FailureOr<ModuleTarget> target = ModuleTarget::get(getOperation());
    if (failed(target))
      return signalPassFailure();
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      // The dependences of batches and dispatches are not known here, so nothing may move past
      // them.
      if (!program.getOps<BatchOp>().empty() || !program.getOps<DispatchOp>().empty())
        continue;
      Batcher batcher(program);
      batcher.groupByBody();
      batcher.groupByShape(target->budget);
      batcher.rewrite();
    }
  }
};
} // namespace

} // namespace kernelfuse::plan
