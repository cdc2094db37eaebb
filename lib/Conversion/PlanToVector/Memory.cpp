// Moves scalars, vectors and parts of vectors through pointers.

#include "Lanes.h"

#include "kernelfuse/Target/CpuKernel.h"
#include "kernelfuse/Target/InstructionSet.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kernelfuse::cpu {

static Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

static int64_t getElementBytes(Type type) { return getByteSize(getElementTypeOrSelf(type)); }

/// Conditions are bytes, and the x86 back end is at home with integers, f32 and f64 alone.
static Type getStoredType(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isF32() || element.isF64()
             ? type
             : withElement(type, IntegerType::get(type.getContext(), 8 * getByteSize(element)));
}

Value Lanes::toStored(Value value) {
  Type stored = getStoredType(value.getType()), element = getElementTypeOrSelf(value);
  if (stored == value.getType())
    return value;
  if (element.isIndex())
    return arith::IndexCastOp::create(e, stored, value);
  return element.isInteger() ? Value(arith::ExtUIOp::create(e, stored, value))
                             : arith::BitcastOp::create(e, stored, value);
}

Value Lanes::fromStored(Value stored, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (stored.getType() == type)
    return stored;
  if (element.isIndex())
    return arith::IndexCastOp::create(e, type, stored);
  return element.isInteger() ? Value(e(stored).equals(0) ^ 1)
                             : arith::BitcastOp::create(e, type, stored);
}

Value Lanes::allocate(int64_t bytes) {
  Value one = e.i64(1);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointAfterValue(one);
  return LLVM::AllocaOp::create(e, e.getType<LLVM::LLVMPointerType>(),
                                LLVM::LLVMArrayType::get(e.getI8Type(), bytes), one,
                                cacheLineBytes);
}

Value Lanes::toPointer(Value address) {
  return LLVM::IntToPtrOp::create(e, e.getType<LLVM::LLVMPointerType>(), address);
}

Value Lanes::advance(Value pointer, Type element, Value count) {
  if (!isVector(count) && e(count).getConstant() == 0)
    return pointer;
  return LLVM::GEPOp::create(e, withElement(count.getType(), pointer.getType()),
                             getStoredType(element), pointer, count);
}

Value Lanes::load(Type type, Value pointer) {
  return fromStored(LLVM::LoadOp::create(e, getStoredType(type), pointer, getElementBytes(type)),
                    type);
}

void Lanes::store(Value value, Value pointer) {
  LLVM::StoreOp::create(e, toStored(value), pointer, getElementBytes(value.getType()));
}

Value Lanes::getPartial() { return partial = partial ? partial : allocate(int64_t{8} * width); }

/// An access whose lanes are all masked is very slow where no page is mapped.
Value Lanes::divertIfEmpty(Value pointer, Span span) {
  return span.mayBeEmpty ? e.select(span.from < span.to, pointer, getPartial()) : pointer;
}

void Lanes::copySpan(Value to, Value from, Type element, Span span) {
  LLVM::MemcpyOp::create(e, advance(to, element, span.from), advance(from, element, span.from),
                         (span.to - span.from).max(0) * getByteSize(element),
                         /*isVolatile=*/false);
}

Value Lanes::load(Type element, Value pointer, Span span) {
  VectorType type = widen(element);
  Int isWhole = span.from.equals(0) & span.to.equals(width);
  if (hasMasks && isWhole.getConstant() != 1)
    return fromStored(LLVM::MaskedLoadOp::create(
                          e, getStoredType(type), divertIfEmpty(pointer, span), getMask(span),
                          e.zeros(getStoredType(type)).front(), getByteSize(element)),
                      type);
  return e
      .ifElse(
          isWhole, [&] { return Values{load(type, pointer)}; },
          [&] {
            store(e.zeros(type).front(), getPartial());
            copySpan(partial, pointer, element, span);
            return Values{load(type, partial)};
          })
      .front();
}

void Lanes::store(Value value, Value pointer, Span span) {
  Type element = getElementTypeOrSelf(value);
  value = spread(value);
  Int isWhole = span.from.equals(0) & span.to.equals(width);
  if (hasMasks && isWhole.getConstant() != 1) {
    LLVM::MaskedStoreOp::create(e, toStored(value), divertIfEmpty(pointer, span), getMask(span),
                                getByteSize(element));
    return;
  }
  e.ifElse(
      isWhole,
      [&] {
        store(value, pointer);
        return Values();
      },
      [&] {
        store(value, getPartial());
        copySpan(pointer, partial, element, span);
        return Values();
      });
}

Value Lanes::gather(Type element, Value base, Int offsets, Int mask) {
  Type stored = getStoredType(widen(element));
  Value first = extract(offsets, e.i64(0));
  Int isRun = offsets.equals(e(spread(first)) + number(64)) & mask;
  return e
      .ifElse(
          any(!isRun),
          [&] {
            return Values{
                fromStored(LLVM::masked_gather::create(e, stored, advance(base, element, offsets),
                                                       mask, e.zeros(stored), getByteSize(element)),
                           widen(element))};
          },
          [&] { return Values{load(widen(element), advance(base, element, first))}; })
      .front();
}

void Lanes::prefetch(Value pointer) {
  LLVM::Prefetch::create(e, pointer, /*rw=*/0, /*hint=*/3, /*cache=*/1);
}

void Lanes::clear(Value pointer, int64_t bytes) {
  LLVM::MemsetOp::create(e, pointer, e.constant(e.getI8Type(), 0), e.i64(bytes),
                         /*isVolatile=*/false);
}

void Lanes::copyBlock(Type element, ValueRange operands) {
  std::string name = getBlockCopyName(getByteSize(element));
  if (!symbols.lookup(name)) {
    auto declared =
        func::FuncOp::create(e.getLoc(), name, e.getFunctionType(operands.getTypes(), {}));
    declared.setPrivate();
    symbols.insert(declared);
  }
  func::CallOp::create(e, name, TypeRange(), operands);
}

} // namespace kernelfuse::cpu
