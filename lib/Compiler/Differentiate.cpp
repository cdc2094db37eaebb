// kernel-differentiate: adds the derivative of each program beside it.

#include "kernelfuse/Conversion/Import.h"
#include "kernelfuse/Dialect/Kernel/IR/Tensors.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELDIFFERENTIATE
#include "kernelfuse/Passes.h.inc"

static bool holdsFloats(Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); }

static SmallVector<unsigned> findFloats(TypeRange types) {
  return llvm::filter_to_vector(llvm::seq<unsigned>(types.size()),
                                [&](unsigned number) { return holdsFloats(types[number]); });
}

/// The ops that use a seed would check it too, but could not name it.
static void requireShapes(Block &block, ValueRange seeds, ValueRange values, bool isForward) {
  Emitter e(block.getParentOp()->getLoc(), &block);
  e.setInsertionPoint(&block.back());
  kernel::Tensors t(e);
  for (auto [number, seed, value] : llvm::enumerate(seeds, values)) {
    if (ShapedType::isStaticShape(kernel::getShape(seed.getType())))
      continue;
    Int agree = e.boolean(true);
    for (auto [own, its] : llvm::zip_equal(t.getSizes(seed), t.getSizes(value)))
      agree = e.toBits(t.toIndex(own)).equals(e.toBits(t.toIndex(its))) & agree;
    cf::AssertOp::create(
        e, agree,
        llvm::formatv("{0} {1} does not have the shape of its {2}; give it that shape",
                      isForward ? "tangent" : "cotangent", number,
                      isForward ? "argument" : "result")
            .str());
  }
}

namespace {
/// A program, and the copy of it that becomes its derivative.
struct Job {
  func::FuncOp program, copy;
  SmallVector<unsigned> arguments, results;
};

struct Differentiate : impl::KernelDifferentiateBase<Differentiate> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  bool isForward() const { return mode == "forward"; }
  SmallVector<std::string, 2> getNames(func::FuncOp program) const;
  LogicalResult derive(Job job, SymbolTable &symbols);
};
} // namespace

/// That of the derivative comes first.
SmallVector<std::string, 2> Differentiate::getNames(func::FuncOp program) const {
  std::string name = program.getName().str();
  if (split)
    return {name + "_backward", name + "_primal"};
  return {name + (isForward() ? "_jvp" : "_vjp")};
}

/// `role` is "argument" or "result".
static FailureOr<SmallVector<unsigned>> chooseFloats(func::FuncOp program, TypeRange types,
                                                     ArrayRef<int64_t> numbers, StringRef role) {
  SmallVector<unsigned> floats = findFloats(types), chosen;
  for (int64_t number : numbers) {
    if (!llvm::is_contained(floats, number) || llvm::is_contained(chosen, number))
      return emitError(program.getLoc())
             << "'" << program.getName() << "' cannot be differentiated "
             << (role == "result" ? "in " : "by ") << role << " " << number
             << "; name each at most once, among its float " << role << "s: " << floats;
    chosen.push_back(number);
  }
  return chosen.empty() ? floats : chosen;
}

LogicalResult Differentiate::derive(Job job, SymbolTable &symbols) {
  Block &block = job.copy.front();
  kernel::prepareRecurrences(block, isForward());
  Operation *returns = &block.back();
  Values returned(returns->getOperands()), inputs, outputs, seeds;
  DenseSet<Value> primal(llvm::from_range, block.getArguments());
  for (Operation &op : block)
    primal.insert_range(op.getResults());

  SmallVector<Type> ofInputs, ofOutputs;
  for (unsigned number : job.arguments) {
    inputs.push_back(block.getArgument(number));
    ofInputs.push_back(inputs.back().getType());
  }
  for (unsigned number : job.results) {
    outputs.push_back(returned[number]);
    ofOutputs.push_back(job.program.getResultTypes()[number]);
  }
  for (Type type : isForward() ? ofInputs : ofOutputs)
    seeds.push_back(block.addArgument(type, job.program.getLoc()));
  requireShapes(block, seeds, isForward() ? inputs : outputs, isForward());
  FailureOr<Values> made =
      kernel::differentiateBlock(block, inputs, outputs, seeds, isForward(), symbols);
  if (failed(made))
    return failure();

  OpBuilder builder(returns);
  ArrayRef<Type> types = isForward() ? ofOutputs : ofInputs;
  for (auto [value, type] : llvm::zip_equal(*made, types))
    if (!isa<TensorType>(type))
      value = tensor::ExtractOp::create(builder, value.getLoc(), value, ValueRange());
  returns->setOperands(*made);
  job.copy.setType(builder.getFunctionType(block.getArgumentTypes(), types));
  if (!split)
    return success();
  func::FuncOp forward =
      kernel::splitGradient(job.copy, primal, returned, job.program.getNumArguments());
  forward.setName(getNames(job.program).back());
  forward->setAttr(kernel::derivedAttrName, builder.getUnitAttr());
  // The primal program may still write over an argument that the backward one has no use for.
  for (unsigned number : llvm::seq(job.program.getNumArguments()))
    if (Attribute alias = job.program.getArgAttr(number, kernel::aliasAttrName);
        alias && job.copy.getArgAttr(number, kernel::unreadAttrName))
      forward.setArgAttr(number, kernel::aliasAttrName, alias);
  symbols.insert(forward, job.copy->getIterator());
  return success();
}

LogicalResult Differentiate::run() {
  ModuleOp module = getOperation();
  if ((mode != "reverse" && !isForward()) || (split && isForward()))
    return module.emitError() << "there is no " << (split ? "split " : "") << "mode '"
                              << mode.getValue()
                              << "'; use reverse, which alone can be split, or forward";
  OpPassManager importing(ModuleOp::getOperationName());
  importing.addPass(createKernelImportOps());
  if (needsImport(module) && failed(runPipeline(importing, module)))
    return failure();

  SymbolTable symbols(module);
  SmallVector<Job> jobs;
  SmallVector<func::FuncOp> copies;
  for (func::FuncOp program : kernel::getPrograms(module)) {
    auto by = chooseFloats(program, program.getArgumentTypes(), arguments, "argument");
    auto of = chooseFloats(program, program.getResultTypes(), results, "result");
    if (failed(by) || failed(of))
      return failure();
    // What an earlier run has added stays as it is.
    bool isThere = false;
    for (const std::string &name : getNames(program))
      if (Operation *taken = symbols.lookup(name)) {
        if (!taken->hasAttr(kernel::derivedAttrName))
          return emitError(taken->getLoc()) << "the derivative of '" << program.getName()
                                            << "' needs the name '" << name << "'; rename this";
        isThere = true;
      }
    if (isThere || by->empty() || of->empty())
      continue;
    func::FuncOp copy = copies.emplace_back(program.clone());
    copy.setName(getNames(program).front());
    copy.removeArgAttrsAttr();
    copy.removeResAttrsAttr();
    copy->setDiscardableAttrs(
        {NamedAttribute(kernel::derivedAttrName, UnitAttr::get(&getContext()))});
    symbols.insert(copy, std::next(program->getIterator()));
    jobs.push_back({program, copy, *by, *of});
  }
  if (failed(kernel::expandPrograms(module, copies)))
    return failure();
  return success(
      llvm::all_of(jobs, [&](const Job &job) { return succeeded(derive(job, symbols)); }));
}

} // namespace kernelfuse
