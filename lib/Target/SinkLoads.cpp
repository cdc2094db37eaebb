// Keeps a kernel with very many operands from holding them all at once.

#include "SinkLoads.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace kernelfuse {

static constexpr int mostRegisters = 255;

static bool isCrowded(const BasicBlock &block) {
  return count_if(block, [](const Instruction &load) {
           return load.hasMetadata(LLVMContext::MD_invariant_load);
         }) > mostRegisters;
}

static bool canMove(const Instruction &instruction) {
  const auto *load = dyn_cast<LoadInst>(&instruction);
  return load ? load->isSimple()
              : isa<BinaryOperator, CastInst, CmpInst, SelectInst, GetElementPtrInst,
                    ExtractElementInst>(instruction);
}

void sinkLoads(Function &function) {
  if (none_of(function, isCrowded))
    return;
  // A stretch is code in which no paths join and nothing is written, so a load may move down it.
  DenseMap<const Value *, size_t> stretches;
  SmallVector<Instruction *> movable;
  size_t count = 0;
  for (BasicBlock *block : ReversePostOrderTraversal(&function)) {
    BasicBlock *before = block->getSinglePredecessor();
    size_t stretch = before ? stretches.lookup(before->getTerminator()) : ++count;
    for (Instruction &instruction : *block) {
      stretches[&instruction] = stretch;
      if (instruction.mayWriteToMemory())
        stretch = ++count;
      else if (canMove(instruction) && instruction.hasOneUser())
        movable.push_back(&instruction);
    }
  }
  for (Instruction *instruction : reverse(movable))
    if (Instruction *user = instruction->user_back();
        !isa<PHINode>(user) &&
        (!isa<LoadInst>(instruction) || stretches.lookup(user) == stretches.lookup(instruction)))
      instruction->moveBefore(user->getIterator());
  // The back end's optional passes are quadratic in a block's loads, and gain nothing here.
  function.addFnAttr(Attribute::OptimizeNone);
  function.addFnAttr(Attribute::NoInline);
}

} // namespace kernelfuse
