// Does the wrapping arithmetic of narrow integers in whole registers. The high bits do not matter
// to it, yet ptxas would clear them before each step.

#include "WidenIntegers.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelfuse {

/// A word whose low bits are the value.
static Value *widen(IRBuilder<> &b, Value *narrow) {
  Value *words = nullptr;
  uint64_t index = 0, bits = narrow->getType()->getIntegerBitWidth();
  if (match(narrow, m_Trunc(m_Value(words))))
    return b.CreateZExtOrTrunc(words, b.getInt32Ty());
  if (!match(narrow, m_ExtractElt(m_BitCast(m_Value(words)), m_ConstantInt(index))) ||
      !words->getType()->isIntOrIntVectorTy(32))
    return b.CreateZExt(narrow, b.getInt32Ty());
  Value *word =
      words->getType()->isVectorTy() ? b.CreateExtractElement(words, index * bits / 32) : words;
  return b.CreateLShr(word, index * bits % 32);
}

bool widenIntegers(Function &function) {
  static constexpr std::array<unsigned, 7> opcodes{
      Instruction::Add, Instruction::Sub, Instruction::Mul,   Instruction::And,
      Instruction::Or,  Instruction::Xor, Instruction::Select};
  bool found = false;
  for (BasicBlock *block : ReversePostOrderTraversal(&function))
    for (Instruction &narrow : *block) {
      if ((!narrow.getType()->isIntegerTy(8) && !narrow.getType()->isIntegerTy(16)) ||
          !is_contained(opcodes, narrow.getOpcode()))
        continue;
      IRBuilder<> b(&narrow);
      unsigned last = narrow.getNumOperands() - 1;
      Value *left = widen(b, narrow.getOperand(last - 1)),
            *right = widen(b, narrow.getOperand(last));
      Value *wide = isa<SelectInst>(narrow)
                        ? b.CreateSelect(narrow.getOperand(0), left, right)
                        : b.CreateBinOp(cast<BinaryOperator>(narrow).getOpcode(), left, right);
      narrow.replaceAllUsesWith(b.CreateTrunc(wide, narrow.getType()));
      found = true;
    }
  return found;
}

} // namespace kernelfuse
