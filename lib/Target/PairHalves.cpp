// Computes two 16-bit floats at once, where they end up in one word. Rounding a pair takes an
// eighth of the time of rounding each, and arithmetic half.

#include "PairHalves.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelfuse {

/// How far back from a word pairs are followed.
static constexpr int maxDepth = 16;
static constexpr std::array<unsigned, 4> pairedOpcodes{Instruction::FPTrunc, Instruction::FAdd,
                                                       Instruction::FSub, Instruction::FMul};

/// A vector of the two, at the builder's place, which both dominate.
static Value *pair(IRBuilder<> &b, Value *low, Value *high, int depth) {
  auto *type = FixedVectorType::get(low->getType(), 2);
  Value *word = nullptr;
  if (match(low, m_BitCast(m_Trunc(m_Value(word)))) && word->getType()->isIntegerTy(32) &&
      match(high, m_BitCast(m_Trunc(m_LShr(m_Specific(word), m_SpecificInt(16))))))
    return b.CreateBitCast(word, type);

  auto *first = dyn_cast<Instruction>(low), *second = dyn_cast<Instruction>(high);
  if (depth == maxDepth || !low->getType()->is16bitFPTy() || !first || !second || first == second ||
      first->getParent() != second->getParent() || !first->isSameOperationAs(second) ||
      !is_contained(pairedOpcodes, first->getOpcode()))
    return b.CreateInsertElement(b.CreateInsertElement(type, low, uint64_t{0}), high, 1);

  // Just after the later of the two, where it can serve the users of both that follow.
  Instruction *last = first->comesBefore(second) ? second : first;
  IRBuilder<> there(last->getNextNode());
  auto operand = [&](unsigned i) {
    return pair(there, first->getOperand(i), second->getOperand(i), depth + 1);
  };
  Value *left = operand(0);
  Value *both = isa<FPTruncInst>(first)
                    ? there.CreateFPTrunc(left, type)
                    : there.CreateBinOp(cast<BinaryOperator>(first)->getOpcode(), left, operand(1));
  for (auto [lane, scalar] : enumerate(std::array{first, second})) {
    auto *part = cast<Instruction>(there.CreateExtractElement(both, lane));
    scalar->replaceUsesWithIf(part, [&](Use &use) {
      auto *user = cast<Instruction>(use.getUser());
      return user->getParent() != part->getParent() || part->comesBefore(user);
    });
  }
  return both;
}

bool pairHalves(Function &function) {
  bool found = false;
  for (Instruction &word : instructions(function)) {
    Value *low = nullptr, *high = nullptr;
    if (!word.getType()->isIntegerTy(32) ||
        !match(&word, m_c_Or(m_ZExt(m_BitCast(m_Value(low))),
                             m_Shl(m_ZExt(m_BitCast(m_Value(high))), m_SpecificInt(16)))) ||
        !low->getType()->is16bitFPTy() || low->getType() != high->getType())
      continue;
    IRBuilder<> b(&word);
    word.replaceAllUsesWith(b.CreateBitCast(pair(b, low, high, 0), word.getType()));
    found = true;
  }
  return found;
}

} // namespace kernelfuse
