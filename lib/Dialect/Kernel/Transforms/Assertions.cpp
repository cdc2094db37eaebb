// Assertions on data. A kernel cannot stop, so each one sets a flag, which the runtime reports.

#include "../Recurrences/Steps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kernelfuse::kernel {

Value getAsserted(Operation *op) {
  auto check = dyn_cast<cf::AssertOp>(op);
  auto extract = check ? check.getArg().getDefiningOp<tensor::ExtractOp>() : nullptr;
  return extract && extract.getIndices().empty() ? extract.getTensor() : Value();
}

void createAssertion(Tensors &t, Value conditions, StringRef message) {
  auto axes = llvm::to_vector(llvm::seq(getRank(conditions)));
  Value all = t.dropUnits(t.reduce(Combiner::And, conditions, axes), axes);
  cf::AssertOp::create(t.e, tensor::ExtractOp::create(t.e, all, ValueRange()), message);
}

void eraseAssertion(Operation *check) {
  Operation *extract = check->getOperand(0).getDefiningOp();
  check->erase();
  if (extract->use_empty())
    extract->erase();
}

static SmallVector<Operation *> listAssertions(Block &block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(block),
                                [](Operation *op) { return bool(getAsserted(op)); });
}

void hoistAssertions(func::FuncOp program) {
  SmallVector<RecurOp> loops;
  program.walk([&](RecurOp loop) { loops.push_back(loop); });
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  for (RecurOp loop : loops) {
    SmallVector<Operation *> checks = listAssertions(loop.getStep());
    if (checks.empty())
      continue;
    Values stacks = addOutputs(loop, llvm::map_to_vector(checks, getAsserted));
    e.setInsertionPointAfter(loop);
    for (auto [check, stack] : llvm::zip_equal(checks, stacks)) {
      e.setLoc(check->getLoc());
      createAssertion(t, stack, cast<cf::AssertOp>(check).getMsg());
      eraseAssertion(check);
    }
  }
}

void returnAssertions(func::FuncOp program) {
  SmallVector<Operation *> checks = listAssertions(program.front());
  if (checks.empty())
    return;
  SmallVector<Attribute> messages;
  if (auto earlier = program->getAttrOfType<ArrayAttr>(assertionsAttrName))
    llvm::append_range(messages, earlier);
  Emitter e(program.getLoc(), &program.front());
  Tensors t(e);
  Operation *returns = &program.front().back();
  for (Operation *check : checks) {
    e.setInsertionPoint(check);
    e.setLoc(check->getLoc());
    // The flag is written only if the assertion fails, so a later run cannot clear it.
    Value holds = t.toRank(getAsserted(check), 1);
    Value index = t.mapOne(holds, holds, [&](ValueRange x) -> Value {
      return e.select(e(x[0]), e.i32(-1), e.i32(0));
    });
    Value flag =
        t.scatter(std::nullopt, e.constant(e.getI8Type(), 1),
                  tensor::EmptyOp::create(e, ArrayRef<int64_t>{1}, e.getI8Type()), index, 0,
                  /*unique=*/true);
    returns->insertOperands(returns->getNumOperands(), flag);
    std::ignore = program.insertResult(program.getNumResults(), flag.getType(), nullptr);
    messages.push_back(NameLoc::get(cast<cf::AssertOp>(check).getMsgAttr(), check->getLoc()));
    eraseAssertion(check);
  }
  program->setAttr(assertionsAttrName, e.getArrayAttr(messages));
}

} // namespace kernelfuse::kernel
