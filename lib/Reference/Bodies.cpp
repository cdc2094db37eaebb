// Compiles the scalar code of a program for the host.

#include "Bodies.h"

#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"
#include "kernelfuse/Emit/Emitter.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/IR/UsedValues.h"
#include "kernelfuse/Link/LinkedModule.h"
#include "kernelfuse/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kernelfuse::reference {

namespace {
class Outliner {
public:
  explicit Outliner(func::FuncOp program)
      : module(ModuleOp::create(program.getLoc())), symbols(*module) {
    for (func::FuncOp function : program->getParentOfType<ModuleOp>().getOps<func::FuncOp>())
      if (function != program)
        symbols.insert(function.clone());
  }

  void outlineScalarOp(Operation *op, Body &body);
  void outlineRegion(Operation *op, Body &body);
  void outlineNamed(Operation *op, kernel::Combiner combiner, Body &body);

  OwningOpRef<ModuleOp> module;
  /// Each function's name, and where its address belongs.
  SmallVector<std::pair<StringRef, Function *>> wanted;

private:
  void add(Function &slot, Location loc, TypeRange takes,
           function_ref<Values(Emitter &, ValueRange)> compute);
  SymbolTable symbols;
};
} // namespace

void Outliner::add(Function &slot, Location loc, TypeRange takes,
                   function_ref<Values(Emitter &, ValueRange)> compute) {
  Type pointer = LLVM::LLVMPointerType::get(loc.getContext());
  auto function = func::FuncOp::create(loc, "reference." + std::to_string(wanted.size()),
                                       FunctionType::get(loc.getContext(), {pointer, pointer}, {}));
  Emitter e(loc, function.addEntryBlock());
  auto getSlot = [&](unsigned array, size_t index) {
    return LLVM::GEPOp::create(e, pointer, e.getI64Type(), function.getArgument(array),
                               ValueRange{e.i64(static_cast<int64_t>(index))});
  };
  Values inputs;
  for (auto [index, type] : llvm::enumerate(takes))
    inputs.push_back(
        e.fromBits(e(LLVM::LoadOp::create(e, e.getI64Type(), getSlot(0, index))), type));
  for (auto [index, value] : llvm::enumerate(compute(e, inputs)))
    LLVM::StoreOp::create(e, Value(e.toBits(value).toWidth(64)), getSlot(1, index));
  func::ReturnOp::create(e);
  wanted.emplace_back(symbols.insert(function), &slot);
}

void Outliner::outlineScalarOp(Operation *op, Body &body) {
  body.outside = llvm::to_vector(getUsedValues(op));
  add(body.compute, op->getLoc(), ValueRange(body.outside).getTypes(),
      [&](Emitter &e, ValueRange inputs) {
        IRMapping mapping;
        mapping.map(body.outside, inputs);
        return Values(e.clone(*op, mapping)->getResults());
      });
}

void Outliner::outlineRegion(Operation *op, Body &body) {
  Block &block = op->getRegion(0).front();
  SetVector<Value> used;
  getUsedValuesDefinedAbove(op->getRegions(), used);
  body.outside = llvm::to_vector(used);
  Values taken(block.getArguments());
  taken.append(body.outside);
  add(body.compute, op->getLoc(), ValueRange(taken).getTypes(), [&](Emitter &e, ValueRange inputs) {
    IRMapping mapping;
    mapping.map(taken, inputs);
    for (Operation &inner : block.without_terminator())
      e.clone(inner, mapping);
    return llvm::map_to_vector(block.back().getOperands(),
                               [&](Value value) { return mapping.lookup(value); });
  });
}

/// One long chain of f32 sums loses far more than a GPU's tree does, so all floats work in f64.
void Outliner::outlineNamed(Operation *op, kernel::Combiner combiner, Body &body) {
  Location loc = op->getLoc();
  SmallVector<Type> elements = kernel::getElementTypes(op->getResults()), state(elements);
  std::ranges::replace_if(state, llvm::IsaPred<FloatType>, Float64Type::get(op->getContext()));
  auto convertTo = [&](ArrayRef<Type> types) {
    return [types, loc](Emitter &e, ValueRange inputs) {
      Values converted;
      for (auto [input, type] : llvm::zip_equal(inputs, types))
        converted.push_back(kernel::convertAccumulator(e, loc, input, type));
      return converted;
    };
  };
  add(body.widen, loc, elements, convertTo(state));
  add(body.narrow, loc, state, convertTo(elements));
  add(body.identity, loc, {}, [&](Emitter &e, ValueRange) {
    return llvm::map_to_vector(
        state, [&](Type type) -> Value { return e.constant(kernel::getIdentity(combiner, type)); });
  });
  add(body.compute, loc, llvm::to_vector(llvm::concat<Type>(state, state)),
      [&](Emitter &e, ValueRange both) {
        Values combined;
        for (size_t i = 0; i < state.size(); ++i)
          combined.push_back(
              kernel::buildNamedCombiner(e, loc, combiner, both[i], both[state.size() + i]));
        return combined;
      });
}

FailureOr<std::unique_ptr<Bodies>> Bodies::compile(func::FuncOp program, ArrayRef<File> libraries) {
  program.getContext()->loadDialect<LLVM::LLVMDialect, math::MathDialect>();
  auto compiled = std::make_unique<Bodies>();
  Outliner outliner(program);
  SmallVector<Operation *> ops;
  program.getBody().walk([&](Operation *op) {
    if (kernel::isAmongTensors(op))
      ops.push_back(op);
  });
  for (Operation &op : llvm::make_pointee_range(ops)) {
    auto named = op.getAttrOfType<kernel::CombinerAttr>("combiner");
    if (isa<kernel::ScanOp, kernel::ReduceOp, kernel::ScatterOp>(op) && named)
      outliner.outlineNamed(&op, named.getValue(), compiled->bodies[&op]);
    else if (isa<kernel::MapOp, kernel::ScanOp, kernel::ReduceOp, tensor::PadOp>(op))
      outliner.outlineRegion(&op, compiled->bodies[&op]);
    else if (!isa<tensor::DimOp>(op) && op.getNumResults() > 0 &&
             llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
      outliner.outlineScalarOp(&op, compiled->bodies[&op]);
  }

  PassManager passes(program.getContext());
  passes.addPass(createKernelLowerScalars());
  if (failed(passes.run(*outliner.module)))
    return failure();
  auto entries = llvm::map_to_vector(outliner.wanted,
                                     [](const auto &function) { return function.first.str(); });
  std::unique_ptr<link::LinkedModule> linked =
      link::LinkedModule::translate(*outliner.module, entries);
  auto host = link::Destination::getHost(findHostMath, libraries);
  if (!linked || failed(linked->link(libraries, host)))
    return failure();
  auto [context, module] = linked->takeModule();
  Result<std::unique_ptr<HostJit>> code = HostJit::create(std::move(context), std::move(module));
  if (!code.ok())
    return emitStatus(program.getLoc(), code.getStatus());
  compiled->code = std::move(*code);
  for (auto [name, slot] : outliner.wanted) {
    Result<void *> address = compiled->code->find(name);
    if (!address.ok())
      return emitStatus(program.getLoc(), address.getStatus());
    *slot = reinterpret_cast<Function>(*address);
  }
  return compiled;
}

} // namespace kernelfuse::reference
