// Writes as inline PTX what the back end would drop or refuse.

#include "InlinePtx.h"

#include "kernelfuse/Support/Status.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;

namespace kernelfuse {

/// The back end drops `nontemporal`, so such accesses become inline PTX with the .cs cache hint.
static void hintStreaming(Instruction &access) {
  auto *vector = dyn_cast<FixedVectorType>(getLoadStoreType(&access));
  Value *pointer = getLoadStorePointerOperand(&access);
  if (!vector || vector->getPrimitiveSizeInBits() != 128 ||
      pointer->getType()->getPointerAddressSpace() != NVPTXAS::ADDRESS_SPACE_GLOBAL ||
      getLoadStoreAlignment(&access) < 16)
    return;
  IRBuilder<> b(&access);
  auto *words = FixedVectorType::get(b.getInt32Ty(), 4);
  SmallVector<Type *> types(4, b.getInt32Ty());
  if (auto *store = dyn_cast<StoreInst>(&access)) {
    SmallVector<Value *> operands{pointer};
    Value *value = b.CreateBitCast(store->getValueOperand(), words);
    for (uint64_t i = 0; i < 4; ++i)
      operands.push_back(b.CreateExtractElement(value, i));
    types.insert(types.begin(), pointer->getType());
    b.CreateCall(InlineAsm::get(FunctionType::get(b.getVoidTy(), types, false),
                                "st.global.cs.v4.b32 [$0], {$1, $2, $3, $4};",
                                "l,r,r,r,r,~{memory}", true),
                 operands);
  } else {
    Value *parts = b.CreateCall(
        InlineAsm::get(
            FunctionType::get(StructType::get(b.getContext(), types), pointer->getType(), false),
            concatenate("ld.global.cs",
                        access.hasMetadata(LLVMContext::MD_invariant_load) ? ".nc" : "",
                        ".v4.b32 {$0, $1, $2, $3}, [$4];"),
            "=r,=r,=r,=r,l", true),
        pointer);
    Value *value = PoisonValue::get(words);
    for (unsigned i = 0; i < 4; ++i)
      value = b.CreateInsertElement(value, b.CreateExtractValue(parts, i), i);
    access.replaceAllUsesWith(b.CreateBitCast(value, vector));
  }
  access.eraseFromParent();
}

/// The back end selects this for sm_90 and later alone, though every GPU has it.
static void prefetchAnywhere(CallInst &prefetch) {
  IRBuilder<>(&prefetch).CreateCall(
      InlineAsm::get(prefetch.getFunctionType(), "prefetch.global.L2 [$0];", "l", true),
      prefetch.getArgOperand(0));
  prefetch.eraseFromParent();
}

/// The back end has no `red`, and an `atom` waits for its result even if nothing uses that.
static void addWithoutResult(AtomicRMWInst &atomic) {
  Type *type = atomic.getType();
  if (!atomic.use_empty() || atomic.getOperation() != AtomicRMWInst::Add ||
      !type->isIntegerTy(64) || atomic.getOrdering() != AtomicOrdering::Monotonic ||
      atomic.getSyncScopeID() != atomic.getContext().getOrInsertSyncScopeID("device") ||
      atomic.getPointerAddressSpace() != NVPTXAS::ADDRESS_SPACE_GLOBAL)
    return;
  IRBuilder<> b(&atomic);
  Value *pointer = atomic.getPointerOperand();
  b.CreateCall(InlineAsm::get(FunctionType::get(b.getVoidTy(), {pointer->getType(), type}, false),
                              "red.relaxed.gpu.global.add.u64 [$0], $1;", "l,l,~{memory}", true),
               {pointer, atomic.getValOperand()});
  atomic.eraseFromParent();
}

void useInlinePtx(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (isa<LoadInst, StoreInst>(instruction) &&
          instruction.hasMetadata(LLVMContext::MD_nontemporal))
        hintStreaming(instruction);
      else if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
        addWithoutResult(*atomic);
      else if (auto *call = dyn_cast<CallInst>(&instruction);
               call && call->getIntrinsicID() == Intrinsic::nvvm_prefetch_global_L2)
        prefetchAnywhere(*call);
}

} // namespace kernelfuse
