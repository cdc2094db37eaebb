// Works around a fault of ptxas with calls of recursive functions.

#include "kernelfuse/Target/Reconverge.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace llvm;

namespace kernelfuse {

void reconvergeAfterCalls(Function &kernel) {
  for (Instruction &instruction : make_early_inc_range(instructions(kernel))) {
    auto *call = dyn_cast<CallInst>(&instruction);
    if (!call || call->isInlineAsm() || call->getIntrinsicID() != Intrinsic::not_intrinsic)
      continue;
    IRBuilder<> b(call);
    Value *lanes = b.CreateIntrinsic(Intrinsic::nvvm_activemask, {});
    b.SetInsertPoint(call->getNextNode());
    b.CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {lanes});
  }
}

} // namespace kernelfuse
