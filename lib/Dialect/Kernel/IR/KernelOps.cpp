// The kernel dialect's registration, syntax and builders.

#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "../Ops/Views.h"
#include "kernelfuse/Dialect/Kernel/IR/Combiners.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace kernelfuse::kernel;

static ParseResult parseNamedCombiner(OpAsmParser &parser, CombinerAttr &combiner) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (failed(parser.parseOptionalKeyword(&name)))
    return success();
  std::optional<Combiner> named = symbolizeCombiner(name);
  if (!named)
    return parser.emitError(loc) << "has no combiner named '" << name << "'; use "
                                 << listCombiners() << ", or write a body";
  combiner = CombinerAttr::get(parser.getContext(), *named);
  return success();
}

static void printNamedCombiner(OpAsmPrinter &printer, Operation *, CombinerAttr combiner) {
  if (combiner)
    printer << ' ' << stringifyCombiner(combiner.getValue());
}

/// `fill` may follow the indices, as it follows a compaction's mask, or the axis, as a scan's
/// options do.
static ParseResult parseAxisAndFill(OpAsmParser &parser, IntegerAttr &axis,
                                    std::optional<OpAsmParser::UnresolvedOperand> &fill) {
  auto parseFill = [&] {
    return !fill && succeeded(parser.parseOptionalKeyword("fill")) &&
           (parser.parseLParen() || parser.parseOperand(fill.emplace()) || parser.parseRParen());
  };
  return failure(parseFill() || parser.parseKeyword("axis") || parser.parseEqual() ||
                 parser.parseAttribute(axis, parser.getBuilder().getI64Type()) || parseFill());
}

static void printAxisAndFill(OpAsmPrinter &printer, Operation *, IntegerAttr axis, Value fill) {
  printer << "axis = " << axis.getInt();
  if (fill)
    printer << " fill(" << fill << ")";
}

/// It only says why an option that is left over cannot stand there.
static ParseResult parseEndOfOptions(OpAsmParser &parser, IntegerAttr) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef word;
  if (failed(parser.parseOptionalKeyword(&word)))
    return success();
  return parser.emitError(loc)
         << "cannot have '" << word << "' here; the options are exclusive, "
         << "reverse, init(...) and heads(...), in that order, and then associative";
}

static void printEndOfOptions(OpAsmPrinter &, Operation *, IntegerAttr) {}

namespace {
struct Version : DialectVersion {
  explicit Version(uint64_t number) : number(number) {}
  uint64_t number;
};
} // namespace

static LogicalResult readPromise(DialectBytecodeReader &reader, uint64_t since, bool &promise) {
  FailureOr<const DialectVersion *> version = reader.getDialectVersion<KernelDialect>();
  promise = false;
  if (succeeded(version) && static_cast<const Version *>(*version)->number < since)
    return success();
  return reader.readBool(promise);
}

#include "kernelfuse/Dialect/Kernel/IR/KernelDialect.cpp.inc"
#include "kernelfuse/Dialect/Kernel/IR/KernelEnums.cpp.inc"
#define GET_OP_CLASSES
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.cpp.inc"

namespace {
/// Bytecode states the dialect's version, so that a change of an op can be migrated.
struct Versioning : BytecodeDialectInterface {
  explicit Versioning(Dialect *dialect) : BytecodeDialectInterface(dialect) {}
  static constexpr uint64_t current = 5;

  void writeVersion(DialectBytecodeWriter &writer) const override { writer.writeVarInt(current); }
  std::unique_ptr<DialectVersion> readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version <= current)
      return std::make_unique<Version>(version);
    reader.emitError() << "this bytecode has version " << version
                       << " of the kernel dialect, and this compiler reads up to version "
                       << current << "; use a newer Kernelfuse";
    return nullptr;
  }
};
} // namespace

void KernelDialect::initialize() {
  addInterfaces<Versioning>();
  DialectRegistry views;
  registerTensorViews(views);
  registerLinalgViews(views);
  registerViewDerivatives(views);
  getContext()->appendDialectRegistry(views);
  addOperations<
#define GET_OP_LIST
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.cpp.inc"
      >();
}

namespace kernelfuse::kernel {

bool isElementType(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

bool isAmongTensors(Operation *op) {
  return isa<FunctionOpInterface, RecurOp, VjpOp, JvpOp>(op->getParentOp());
}

ArrayRef<int64_t> getShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

std::optional<SmallVector<int64_t>> getBroadcastShape(TypeRange types) {
  SmallVector<int64_t> shape;
  for (Type type : types) {
    ArrayRef<int64_t> sizes = getShape(type);
    if (sizes.size() > shape.size())
      shape.insert(shape.begin(), sizes.size() - shape.size(), 1);
    for (auto [all, size] : llvm::zip(llvm::reverse(shape), llvm::reverse(sizes))) {
      if (size == 1 || size == all)
        continue;
      if (all == 1 || ShapedType::isDynamic(all))
        all = size;
      else if (ShapedType::isStatic(size))
        return std::nullopt;
    }
  }
  return shape;
}

SmallVector<Type> getElementTypes(ValueRange values) {
  return llvm::map_to_vector(values, [](Value value) { return getElementTypeOrSelf(value); });
}

void buildBody(OpBuilder &builder, Location loc, Region &region, TypeRange types,
               BodyBuilder compute) {
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(&region, {}, types, SmallVector<Location>(types.size(), loc));
  SmallVector<Value> values = compute(block->getArguments());
  YieldOp::create(builder, loc, values);
}

MapOp createMap(OpBuilder &builder, Location loc, ValueRange inputs, BodyBuilder compute,
                std::optional<ArrayRef<int64_t>> shape) {
  Region body;
  buildBody(builder, loc, body, getElementTypes(inputs), compute);
  SmallVector<int64_t> sizes = shape ? llvm::to_vector(*shape) : *getBroadcastShape(inputs);
  SmallVector<Type> types;
  for (Type element : body.front().getTerminator()->getOperandTypes())
    types.push_back(RankedTensorType::get(sizes, element));
  auto map = MapOp::create(builder, loc, types, inputs);
  map.getBody().takeBody(body);
  return map;
}

} // namespace kernelfuse::kernel
