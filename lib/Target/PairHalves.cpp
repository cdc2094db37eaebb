// Computes two 16-bit floats at once, where they end up in one word. Rounding a pair takes an
// eighth of the time of rounding each, and arithmetic half.

#include "PairHalves.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelfuse {

/// How far back from a word pairs are followed.
static constexpr int maxDepth = 16;
static constexpr std::array<unsigned, 4> pairedOpcodes{Instruction::FPTrunc, Instruction::FAdd,
                                                       Instruction::FSub, Instruction::FMul};

namespace {
/// Where a 16-bit float comes from: an integer or a vector of whole words, and its place there.
struct Half {
  Value *words;
  uint64_t index;

  static std::optional<Half> find(Value *half) {
    Half found{};
    if (match(half, m_ExtractElt(m_BitCast(m_Value(found.words)), m_ConstantInt(found.index))))
      return found.words->getType()->isIntOrIntVectorTy(32) ? std::optional(found) : std::nullopt;
    found.index = match(half, m_BitCast(m_Trunc(m_LShr(m_Value(found.words), m_SpecificInt(16)))));
    bool isPart = found.index == 1 || match(half, m_BitCast(m_Trunc(m_Value(found.words))));
    return isPart && found.words->getType()->isIntegerTy(32) ? std::optional(found) : std::nullopt;
  }
  Value *getWord(IRBuilder<> &b) const {
    return words->getType()->isVectorTy() ? b.CreateExtractElement(words, index / 2) : words;
  }
};
} // namespace

/// A vector of the two, at the builder's place, which both dominate.
static Value *pair(IRBuilder<> &b, Value *low, Value *high, int depth) {
  auto *type = FixedVectorType::get(low->getType(), 2);
  if (std::optional<Half> one = Half::find(low), other = Half::find(high);
      low->getType()->is16bitFPTy() && one && other && one->words == other->words &&
      one->index % 2 == 0 && other->index == one->index + 1)
    return b.CreateBitCast(one->getWord(b), type);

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

/// A bf16 is the top of an f32, so one instruction widens either half of a word.
static bool widenFromWord(Instruction &wide) {
  if (!isa<FPExtInst>(wide) || !wide.getType()->isFloatTy() ||
      !wide.getOperand(0)->getType()->isBFloatTy())
    return false;
  std::optional<Half> half = Half::find(wide.getOperand(0));
  if (!half)
    return false;
  IRBuilder<> b(&wide);
  Value *word = half->getWord(b);
  Value *top = half->index % 2 == 1 ? b.CreateAnd(word, 0xffff0000) : b.CreateShl(word, 16);
  wide.replaceAllUsesWith(b.CreateBitCast(top, wide.getType()));
  return true;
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
  for (Instruction &wide : instructions(function))
    found |= widenFromWord(wide);
  return found;
}

void roundInPlace(Function &function) {
  for (Instruction &wide : make_early_inc_range(instructions(function))) {
    Value *exact = nullptr;
    if (!match(&wide, m_FPExt(m_FPTrunc(m_Value(exact)))) || !wide.getType()->isFloatTy() ||
        !exact->getType()->isFloatTy() || !wide.getOperand(0)->getType()->isBFloatTy())
      continue;
    IRBuilder<> b(&wide);
    Value *word = b.CreateIntrinsic(Intrinsic::nvvm_ff2bf16x2_rn,
                                    {exact, ConstantFP::getZero(b.getFloatTy())});
    wide.replaceAllUsesWith(b.CreateBitCast(word, wide.getType()));
    wide.eraseFromParent();
  }
}

} // namespace kernelfuse
