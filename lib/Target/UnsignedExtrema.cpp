// Works around a fault of ptxas with a negation in a chain of signed minima or maxima.

#include "UnsignedExtrema.h"

#include "llvm/Analysis/InstSimplifyFolder.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace kernelfuse {

/// Whether it is a difference or a product, or a few ops away from one that ptxas might fold away.
static bool mayBeNegation(const Value *value, int depth = 4) {
  const auto *op = dyn_cast<Instruction>(value);
  if (!op || depth == 0 || isa<LoadInst, CallInst, CmpInst>(op))
    return false;
  return op->getOpcode() == Instruction::Sub || op->getOpcode() == Instruction::Mul ||
         any_of(op->operands(), [&](const Value *each) { return mayBeNegation(each, depth - 1); });
}

static bool mayBeInChain(const MinMaxIntrinsic &extremum) {
  auto continues = [&](const Value *value) {
    const auto *other = dyn_cast<MinMaxIntrinsic>(value);
    return other ? other->getIntrinsicID() == extremum.getIntrinsicID()
                 : isa<SelectInst, PHINode>(value);
  };
  return any_of(extremum.args(), continues) || any_of(extremum.users(), continues);
}

void makeExtremaUnsigned(Function &function) {
  SmallVector<MinMaxIntrinsic *> exposed;
  for (Instruction &op : instructions(function))
    if (auto *extremum = dyn_cast<MinMaxIntrinsic>(&op);
        extremum && extremum->isSigned() && op.getType()->getScalarSizeInBits() <= 32 &&
        mayBeInChain(*extremum) &&
        (mayBeNegation(extremum->getLHS()) || mayBeNegation(extremum->getRHS())))
      exposed.push_back(extremum);

  // The folder cancels the flips between two ops of a chain.
  IRBuilder b(function.getContext(), InstSimplifyFolder(function.getDataLayout()));
  for (MinMaxIntrinsic *extremum : exposed) {
    b.SetInsertPoint(extremum);
    Type *type = extremum->getType();
    Constant *sign = ConstantInt::get(type, APInt::getSignMask(type->getScalarSizeInBits()));
    Value *left = b.CreateXor(extremum->getLHS(), sign);
    Value *right = b.CreateXor(extremum->getRHS(), sign);
    Value *flipped =
        b.CreateBinaryIntrinsic(extremum->isMax() ? Intrinsic::umax : Intrinsic::umin, left, right);
    extremum->replaceAllUsesWith(b.CreateXor(flipped, sign));
    extremum->eraseFromParent();
  }
}

} // namespace kernelfuse
