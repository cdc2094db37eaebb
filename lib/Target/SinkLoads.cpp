// Keeps a kernel with very many operands from holding them all at once.

#include "SinkLoads.h"

#include "kernelfuse/IR/PostOrder.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/SmallVectorExtras.h"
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

/// With one user it can follow that into any branch.
static bool mayMove(Instruction *instruction) {
  const auto *load = dyn_cast<LoadInst>(instruction);
  return instruction->hasOneUser() &&
         (load ? load->isSimple()
               : isa<BinaryOperator, CastInst, CmpInst, SelectInst, GetElementPtrInst,
                     ExtractElementInst>(instruction));
}

static SmallVector<Instruction *> getSources(Instruction *instruction) {
  if (isa<PHINode>(instruction))
    return {};
  return map_to_vector(instruction->operand_values(),
                       [](Value *value) { return dyn_cast<Instruction>(value); });
}

void sinkLoads(Function &function) {
  if (none_of(function, isCrowded))
    return;
  // A stretch is code in which no paths join and nothing is written, so a load may move down it.
  SmallVector<SmallVector<Instruction *>> stretches;
  DenseMap<BasicBlock *, size_t> lastStretches;
  for (BasicBlock *block : ReversePostOrderTraversal(&function)) {
    auto start = [&] { return stretches.emplace_back(), stretches.size() - 1; };
    BasicBlock *before = block->getSinglePredecessor();
    size_t stretch = before ? lastStretches.lookup(before) : start();
    for (Instruction &instruction : *block) {
      stretches[stretch].push_back(&instruction);
      if (instruction.mayWriteToMemory())
        stretch = start();
    }
    lastStretches[block] = stretch;
  }
  for (ArrayRef<Instruction *> stretch : stretches)
    sinkToUses(stretch, mayMove, getSources, [](Instruction *moved, Instruction *user) {
      moved->moveBefore(user->getIterator());
    });
  // The back end's optional passes are quadratic in a block's loads, and gain nothing here.
  function.addFnAttr(Attribute::OptimizeNone);
  function.addFnAttr(Attribute::NoInline);
}

} // namespace kernelfuse
