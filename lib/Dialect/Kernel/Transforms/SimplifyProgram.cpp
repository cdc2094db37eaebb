// Canonicalises a program's kernel ops, and merges those that are the same.

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/IR/UsedValues.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace kernelfuse::kernel {

/// Upstream's CSE leaves bodies out of its hash, and so is quadratic in the maps of one operand.
static llvm::hash_code hashWithBodies(Operation *op) {
  using Equivalence = OperationEquivalence;
  SetVector<Value> used = getUsedValues(op);
  llvm::hash_code hash = llvm::hash_combine_range(used);
  op->walk([&](Operation *inner) {
    hash = llvm::hash_combine(hash, Equivalence::computeHash(inner, Equivalence::ignoreHashValue,
                                                             Equivalence::ignoreHashValue,
                                                             Equivalence::IgnoreLocations));
  });
  return hash;
}

void mergeEqualOps(Block &block) {
  DenseMap<llvm::hash_code, SmallVector<Operation *, 1>> known;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumResults() == 0)
      continue;
    SmallVectorImpl<Operation *> &alike = known[hashWithBodies(&op)];
    auto *same = llvm::find_if(alike, [&](Operation *earlier) {
      return OperationEquivalence::isEquivalentTo(earlier, &op,
                                                  OperationEquivalence::IgnoreLocations);
    });
    if (same == alike.end()) {
      alike.push_back(&op);
      continue;
    }
    op.replaceAllUsesWith(*same);
    op.erase();
  }
}

void simplifyProgram(func::FuncOp program) {
  MLIRContext *context = program.getContext();
  RewritePatternSet patterns(context);
  MapOp::getCanonicalizationPatterns(patterns, context);
  ScanOp::getCanonicalizationPatterns(patterns, context);
  ReduceOp::getCanonicalizationPatterns(patterns, context);
  mergeEqualOps(program.front());
  // Upstream's folders would round as the host's library does, and not as a device's.
  std::ignore =
      applyPatternsGreedily(program, std::move(patterns),
                            GreedyRewriteConfig()
                                .setUseTopDownTraversal()
                                .setMaxIterations(1)
                                .enableFolding(false)
                                .enableConstantCSE(false)
                                .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
}

} // namespace kernelfuse::kernel
