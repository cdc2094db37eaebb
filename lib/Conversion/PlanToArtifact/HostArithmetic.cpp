// Integer `arith` ops as nodes of the runtime's evaluator.

#include "HostArithmetic.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using kernelfuse::format::Opcode;
using Predicate = arith::CmpIPredicate;

namespace kernelfuse {

uint32_t HostArithmetic::add(Opcode opcode, uint32_t a, uint32_t b, uint32_t c, int64_t immediate) {
  nodes.emplace_back(opcode, a, b, c, immediate);
  return nodes.size() - 1;
}

uint32_t HostArithmetic::extend(Opcode how, uint32_t node, Type type) {
  return type.isIndex() || type.isInteger(64) ? node
                                              : add(how, node, 0, 0, type.getIntOrFloatBitWidth());
}

uint32_t HostArithmetic::compare(Predicate predicate, Value left, Value right) {
  switch (predicate) {
  case Predicate::eq:
    return add(Opcode::Equal, get(left), get(right));
  case Predicate::slt:
    return add(Opcode::Less, getSigned(left), getSigned(right));
  case Predicate::ult:
    return add(Opcode::LessUnsigned, get(left), get(right));
  case Predicate::sgt:
    return compare(Predicate::slt, right, left);
  case Predicate::ugt:
    return compare(Predicate::ult, right, left);
  default:
    return negate(compare(arith::invertPredicate(predicate), left, right));
  }
}

/// An inexact quotient is truncated towards 0, which is one short of where it should go if that is
/// away from 0.
uint32_t HostArithmetic::divideRounding(Operation *op, bool up) {
  uint32_t left = getSigned(op->getOperand(0)), right = getSigned(op->getOperand(1));
  uint32_t isNegative = add(Opcode::Less, add(Opcode::Xor, left, right), constant(0));
  uint32_t isShort = add(Opcode::And, negate(negate(add(Opcode::Rem, left, right))),
                         up ? negate(isNegative) : isNegative);
  return add(up ? Opcode::Add : Opcode::Sub, add(Opcode::Div, left, right), isShort);
}

std::optional<uint32_t> HostArithmetic::compute(Operation *op) {
  auto plain = [&](Opcode opcode) {
    return [this, op, opcode](auto) {
      return add(opcode, get(op->getOperand(0)), get(op->getOperand(1)));
    };
  };
  auto withSigns = [&](Opcode opcode) {
    return [this, op, opcode](auto) {
      return add(opcode, getSigned(op->getOperand(0)), getSigned(op->getOperand(1)));
    };
  };
  auto pick = [&](Predicate predicate) {
    return [this, op, predicate](auto) {
      Value left = op->getOperand(0), right = op->getOperand(1);
      return add(Opcode::Select, compare(predicate, left, right), get(left), get(right));
    };
  };
  return llvm::TypeSwitch<Operation *, std::optional<uint32_t>>(op)
      .Case([&](arith::ConstantOp known) {
        return constant(cast<IntegerAttr>(known.getValue()).getValue().getSExtValue());
      })
      .Case<arith::AddIOp>(plain(Opcode::Add))
      .Case<arith::SubIOp>(plain(Opcode::Sub))
      .Case<arith::MulIOp>(plain(Opcode::Mul))
      .Case<arith::DivUIOp>(plain(Opcode::DivUnsigned))
      .Case<arith::RemUIOp>(plain(Opcode::RemUnsigned))
      .Case<arith::AndIOp>(plain(Opcode::And))
      .Case<arith::OrIOp>(plain(Opcode::Or))
      .Case<arith::XOrIOp>(plain(Opcode::Xor))
      .Case<arith::ShLIOp>(plain(Opcode::ShiftLeft))
      .Case<arith::ShRUIOp>(plain(Opcode::ShiftRightUnsigned))
      .Case<arith::ShRSIOp>(withSigns(Opcode::ShiftRight))
      .Case<arith::DivSIOp>(withSigns(Opcode::Div))
      .Case<arith::RemSIOp>(withSigns(Opcode::Rem))
      .Case<arith::MinSIOp>(pick(Predicate::slt))
      .Case<arith::MaxSIOp>(pick(Predicate::sgt))
      .Case<arith::MinUIOp>(pick(Predicate::ult))
      .Case<arith::MaxUIOp>(pick(Predicate::ugt))
      .Case([&](arith::CeilDivSIOp) { return divideRounding(op, /*up=*/true); })
      .Case([&](arith::FloorDivSIOp) { return divideRounding(op, /*up=*/false); })
      .Case([&](arith::CeilDivUIOp) {
        return add(Opcode::Add, plain(Opcode::DivUnsigned)(op),
                   negate(negate(plain(Opcode::RemUnsigned)(op))));
      })
      .Case([&](arith::CmpIOp cmp) {
        return compare(cmp.getPredicate(), cmp.getLhs(), cmp.getRhs());
      })
      .Case([&](arith::SelectOp select) {
        return add(Opcode::Select, get(select.getCondition()), get(select.getTrueValue()),
                   get(select.getFalseValue()));
      })
      .Case<arith::ExtSIOp, arith::IndexCastOp>([&](auto) { return getSigned(op->getOperand(0)); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp, arith::BitcastOp>(
          [&](auto) { return get(op->getOperand(0)); })
      .Default(std::nullopt);
}

bool HostArithmetic::translate(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  if (llvm::APFloat number(0.0); matchPattern(op, m_ConstantFloat(&number))) {
    define(result, constant(static_cast<int64_t>(number.bitcastToAPInt().getZExtValue())));
    return true;
  }
  if (!result.getType().isIntOrIndex())
    return false;
  std::optional<uint32_t> node = compute(op);
  if (node)
    define(result, isa<arith::CmpIOp, arith::AndIOp, arith::OrIOp>(op)
                       ? *node
                       : extend(Opcode::ZeroExtend, *node, result.getType()));
  return node.has_value();
}

} // namespace kernelfuse
