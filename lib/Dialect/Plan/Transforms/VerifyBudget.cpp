// kernel-verify-budget: refuses any kernel whose parameters exceed the budget.

#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Plan/IR/PlanOps.h"
#include "kernelfuse/Passes.h"
#include "kernelfuse/Support/TableLayout.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELVERIFYBUDGET
#include "kernelfuse/Passes.h.inc"

/// The size and alignment of a parameter, aggregates included.
static std::pair<int64_t, int64_t> measure(Type type) {
  if (auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
    auto [bytes, alignment] = measure(array.getElementType());
    return {bytes * array.getNumElements(), alignment};
  }
  if (auto vector = dyn_cast<VectorType>(type)) {
    auto bytes = static_cast<int64_t>(
        llvm::PowerOf2Ceil(getByteSize(vector.getElementType()) * vector.getNumElements()));
    return {bytes, bytes};
  }
  auto record = dyn_cast<LLVM::LLVMStructType>(type);
  if (!record)
    return {getByteSize(type), getByteSize(type)};
  ParameterLayout fields;
  int64_t widest = 1;
  for (Type field : record.getBody()) {
    auto [bytes, alignment] = measure(field);
    fields.append(bytes, record.isPacked() ? 1 : alignment);
    widest = std::max(widest, record.isPacked() ? 1 : alignment);
  }
  return {llvm::alignTo(fields.getBytes(), widest), widest};
}

static ParameterLayout getLayout(FunctionOpInterface kernel) {
  ParameterLayout layout;
  for (auto [number, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    auto byValue = kernel.getArgAttrOfType<TypeAttr>(number, LLVM::LLVMDialect::getByValAttrName());
    auto stated =
        kernel.getArgAttrOfType<IntegerAttr>(number, LLVM::LLVMDialect::getAlignAttrName());
    auto [bytes, alignment] = measure(byValue ? byValue.getValue() : type);
    layout.append(bytes, std::max(alignment, byValue && stated ? stated.getInt() : 1));
  }
  return layout;
}

namespace {
struct VerifyBudget : impl::KernelVerifyBudgetBase<VerifyBudget> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModuleTarget> target = ModuleTarget::get(getOperation(), arch, paramBudget);
    if (failed(target))
      return signalPassFailure();
    // The variants of a region share its location, and only the largest of them is worth a message.
    llvm::MapVector<Location, std::pair<int64_t, std::string>> largest;
    auto note = [&](Operation *op, int64_t bytes, std::string name) {
      if (bytes > std::max(target->budget, largest.lookup(op->getLoc()).first))
        largest[op->getLoc()] = {bytes, std::move(name)};
    };
    getOperation().walk([&](Operation *op) {
      if (auto fused = dyn_cast<plan::FusedOp>(op);
          fused && op->getParentOfType<plan::ProgramOp>()) {
        bool hasTable = fused.getTable() || isa<plan::BatchOp>(op->getParentOp());
        note(op, hasTable ? table::addressBytes : plan::getParameterBytes(fused), "this region");
      }
      auto kernel = dyn_cast<FunctionOpInterface>(op);
      if (kernel && plan::isKernelFunction(op))
        note(op, getLayout(kernel).getBytes(), ("kernel '" + kernel.getName() + "'").str());
    });
    for (const auto &[loc, found] : largest) {
      emitError(loc) << describeExcess(found.second, found.first, target->budget);
      signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace kernelfuse
