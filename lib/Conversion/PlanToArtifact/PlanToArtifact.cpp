// Translates a `plan.program` into the tables that the runtime follows.

#include "kernelfuse/Conversion/PlanToArtifact.h"
#include "kernelfuse/Target/Elements.h"

#include "HostArithmetic.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace kernelfuse::format;

namespace kernelfuse {

template <typename Table>
static Table &append(std::vector<std::unique_ptr<Table>> &tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

static std::unique_ptr<PlanT> translateSignature(StringRef name, FunctionType signature) {
  auto plan = std::make_unique<PlanT>();
  plan->name = name.str();
  auto translate = [](TypeRange types, auto &operands) {
    for (Type type : types) {
      OperandT &operand = append(operands);
      operand.type = translateType(getElementTypeOrSelf(type));
      operand.scalar = !isa<TensorType>(type);
      for (int64_t size : kernel::getShape(type))
        operand.shape.push_back(ShapedType::isDynamic(size) ? -1 : size);
    }
  };
  translate(signature.getInputs(), plan->arguments);
  translate(signature.getResults(), plan->results);
  return plan;
}

namespace {
class Translator {
public:
  explicit Translator(PlanT &plan) : plan(plan), nodes(plan.nodes) {}
  LogicalResult translate(Operation *op);

private:
  std::vector<uint32_t> getNodes(ValueRange values) const {
    std::vector<uint32_t> found;
    for (Value value : values)
      found.push_back(nodes.get(value));
    return found;
  }
  AllocationT &allocate(Value address, AllocationKind kind, uint32_t bytes);
  /// The allocations that the values point into.
  std::vector<uint32_t> getAllocations(ValueRange values) const;
  void translateLaunch(plan::LaunchOp op, LaunchT &launch);
  LogicalResult translateBatch(plan::BatchOp batch);

  PlanT &plan;
  HostArithmetic nodes;
  /// For each address, the allocation that it points into.
  DenseMap<Value, uint32_t> allocations;
  DenseMap<Attribute, uint32_t> kernels;
};
} // namespace

AllocationT &Translator::allocate(Value address, AllocationKind kind, uint32_t bytes) {
  allocations[address] = plan.allocations.size();
  nodes.define(address, nodes.add(Opcode::Allocation, plan.allocations.size()));
  AllocationT &allocation = append(plan.allocations);
  allocation.kind = kind;
  allocation.bytes = bytes;
  return allocation;
}

std::vector<uint32_t> Translator::getAllocations(ValueRange values) const {
  SetVector<uint32_t> used;
  for (Value value : values)
    if (auto found = allocations.find(value); found != allocations.end())
      used.insert(found->second);
  return {used.begin(), used.end()};
}

void Translator::translateLaunch(plan::LaunchOp op, LaunchT &launch) {
  auto [number, isNew] = kernels.try_emplace(op.getKernelAttr(), plan.kernels.size());
  launch.kernel = number->second;
  launch.grid = nodes.get(op.getGrid());
  launch.values = getNodes(op.getParameters());
  launch.row = getNodes(op.getRow());
  launch.allocations = getAllocations(op.getOperands());

  if (!isNew)
    return;

  KernelT &kernel = append(plan.kernels);
  kernel.name = op.getKernel().str();
  kernel.table_members = op.getTableMembers();
  kernel.schedule = kernel.table_members > 1 ? "batch" : plan::getName(op.getSchedule());
  kernel.threads = op.getThreads();
  kernel.cluster_blocks = op.getClusterBlocks();
  ParameterLayout layout(op.getKernelParameterTypes());
  for (ParameterLayout::Slot slot : layout.getSlots())
    kernel.parameters.emplace_back(slot.offset, slot.bytes);
}

LogicalResult Translator::translateBatch(plan::BatchOp batch) {
  size_t firstNode = plan.nodes.size(), firstAllocation = plan.allocations.size();
  for (BlockArgument argument : batch.getBody()->getArguments())
    nodes.define(argument, nodes.add(Opcode::Member, argument.getArgNumber()));
  for (Operation &op : *batch.getBody())
    if (failed(translate(&op)))
      return failure();

  DispatchT &dispatch = *plan.dispatches.back();
  dispatch.members = batch.getMembers();
  dispatch.first_node = firstNode;
  dispatch.end_node = plan.nodes.size();
  dispatch.member_values = getNodes(batch.getValues());
  dispatch.allocations = getAllocations(batch.getValues());
  for (const auto &variant : dispatch.variants)
    for (const auto &launch : variant->launches)
      for (uint32_t index : launch->allocations)
        if (index >= firstAllocation && !llvm::is_contained(variant->member_allocations, index))
          variant->member_allocations.push_back(index);
  return success();
}

LogicalResult Translator::translate(Operation *op) {
  if (auto batch = dyn_cast<plan::BatchOp>(op))
    return translateBatch(batch);
  if (nodes.translate(op)) {
    if (isa<arith::AddIOp>(op))
      for (Value operand : op->getOperands())
        if (auto found = allocations.find(operand); found != allocations.end())
          allocations.insert({op->getResult(0), uint32_t{found->second}});
    return success();
  }
  bool known = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](plan::SizeOp size) {
        nodes.define(size, nodes.add(Opcode::Size, size.getNumber(), size.getDimension()));
      })
      .Case([&](plan::StrideOp stride) {
        nodes.define(stride, nodes.add(Opcode::Stride, stride.getNumber(), stride.getDimension()));
      })
      .Case([&](plan::AddressOp address) {
        nodes.define(address, nodes.add(Opcode::Address, address.getNumber()));
      })
      .Case([&](plan::ScalarOp scalar) {
        nodes.define(scalar, nodes.add(Opcode::Scalar, scalar.getNumber()));
      })
      .Case([&](plan::TemporaryOp memory) {
        allocate(memory, AllocationKind::Temporary, nodes.get(memory.getBytes()));
      })
      .Case([&](plan::StateOp memory) {
        allocate(memory, AllocationKind::State, nodes.get(memory.getBytes()));
      })
      .Case([&](plan::ConstantOp constant) {
        std::vector<uint8_t> bytes = getElementBytes(cast<DenseElementsAttr>(constant.getValue()));
        allocate(constant, AllocationKind::Constant, nodes.constant(std::ssize(bytes))).contents =
            bytes;
      })
      .Case([&](plan::ResultOp result) {
        plan.results[result.getNumber()]->sizes = getNodes(result.getSizes());
      })
      .Case([&](plan::CheckOp check) {
        Place place = getPlace(check.getLoc());
        append(plan.checks) = {{},
                               nodes.get(check.getCondition()),
                               check.getMessage().str(),
                               getNodes(check.getValues()),
                               place.file,
                               place.line,
                               place.column};
      })
      .Case([&](plan::DispatchOp dispatchOp) {
        DispatchT &dispatch = append(plan.dispatches);
        dispatch.after.assign(dispatchOp.getAfter().begin(), dispatchOp.getAfter().end());
        for (plan::VariantOp variantOp : dispatchOp.getOps<plan::VariantOp>()) {
          VariantT &variant = append(dispatch.variants);
          variant.guard = nodes.get(variantOp.getGuard());
          for (plan::LaunchOp launch : variantOp.getOps<plan::LaunchOp>())
            translateLaunch(launch, append(variant.launches));
        }
      })
      .Default([&](Operation *) { known = false; });
  return known ? success() : op->emitOpError("cannot be evaluated when a program is bound");
}

static LogicalResult translateAssertions(plan::ProgramOp program, PlanT &plan) {
  auto assertions = program->getAttrOfType<ArrayAttr>(kernel::assertionsAttrName);
  if (!assertions)
    return success();
  if (assertions.size() > plan.results.size() || !llvm::all_of(assertions, llvm::IsaPred<NameLoc>))
    return program.emitOpError() << "has " << kernel::assertionsAttrName
                                 << " that do not describe its last results; remove them";
  for (auto [result, loc] : llvm::zip_equal(ArrayRef(plan.results).take_back(assertions.size()),
                                            assertions.getAsRange<NameLoc>())) {
    Place place = getPlace(loc);
    result->assertion = std::make_unique<CheckT>(
        CheckT{{}, 0, loc.getName().str(), {}, place.file, place.line, place.column});
  }
  return success();
}

std::unique_ptr<PlanT> translatePlan(plan::ProgramOp program) {
  std::unique_ptr<PlanT> plan = translateSignature(program.getName(), program.getSignature());
  for (auto [argument, alias] : llvm::zip_equal(plan->arguments, program.getAliases()))
    argument->alias = static_cast<int32_t>(alias);
  if (failed(translateAssertions(program, *plan)))
    return nullptr;
  Translator translator(*plan);
  for (Operation &op : *program.getBody())
    if (failed(translator.translate(&op)))
      return nullptr;
  return plan;
}

} // namespace kernelfuse
