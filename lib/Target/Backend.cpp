// LLVM's NVPTX back end: optimises a module and prints its PTX.

#include "kernelfuse/Target/Backend.h"

#include "NarrowStores.h"
#include "PairHalves.h"
#include "SinkLoads.h"
#include "WidenIntegers.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace llvm;

namespace kernelfuse {

static constexpr StringLiteral gpuTriple = "nvptx64-nvidia-cuda";

/// Kernels come unrolled and ptxas optimises again, so a short pipeline loses nothing to -O3.
static constexpr StringLiteral pipeline =
    "nvvm-reflect,globaldce,always-inline,globaldce,"
    "function(nvvm-intr-range,sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse,adce),globaldce";

namespace {
/// In a walk, loop strength reduction gives each access an address register of its own, and so
/// hundreds of spills.
struct SkipStrengthReduction final : OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef) const override {
    return pass != "Loop Strength Reduction";
  }
};
} // namespace

void setGpuTarget(Module &module) {
  Triple triple(gpuTriple);
  module.setTargetTriple(triple);
  module.setDataLayout(triple.computeDataLayout());
}

void markShufflesPure(Module &module) {
  for (Function &function : module)
    if (is_contained({Intrinsic::nvvm_shfl_sync_idx_i32, Intrinsic::nvvm_shfl_sync_up_i32,
                      Intrinsic::nvvm_shfl_sync_down_i32},
                     function.getIntrinsicID()))
      for (User *user : function.users()) {
        cast<CallInst>(user)->setDoesNotAccessMemory();
        cast<CallInst>(user)->addFnAttr(Attribute::WillReturn);
      }
}

/// Its producer may have used instructions that need this version. 0 if it does not say.
static int getStatedPtxVersion(const Function &function) {
  int version = 0;
  StringRef digits =
      function.getFnAttribute("target-features").getValueAsString().split("+ptx").second;
  return digits.consumeInteger(10, version) ? 0 : std::min(version, newestPtxVersion);
}

bool isKernel(const Function &function) {
  return function.getCallingConv() == CallingConv::PTX_Kernel && !function.isDeclaration();
}

ParameterLayout getParameterLayout(const Function &kernel) {
  const DataLayout &sizes = kernel.getDataLayout();
  ParameterLayout layout;
  for (const Argument &argument : kernel.args()) {
    Type *type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
    Align stated = argument.hasByValAttr() ? argument.getParamAlign().valueOrOne() : Align();
    layout.append(static_cast<int64_t>(sizes.getTypeAllocSize(type).getFixedValue()),
                  static_cast<int64_t>(std::max(sizes.getABITypeAlign(type), stated).value()));
  }
  return layout;
}

Backend::Backend(Module &module, const Architecture &architecture, StringRef processor)
    : module(module) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  const Triple &triple = module.getTargetTriple();
  constexpr int firstWithFamilies = 88;
  int version = std::max(architecture.ptxVersion, processor.ends_with("f") ? firstWithFamilies : 0);
  for (const Function &function : module)
    version = std::max({version, getStatedPtxVersion(function),
                        isKernel(function)
                            ? architecture.getPtxVersion(getParameterLayout(function).getBytes())
                            : 0});

  TargetOptions options;
  // What may be contracted has been, so the rest is emitted as .rn, which ptxas leaves alone.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  std::string unused;
  machine.reset(TargetRegistry::lookupTarget(triple, unused)
                    ->createTargetMachine(triple, processor, "+ptx" + std::to_string(version),
                                          options, std::nullopt, std::nullopt,
                                          CodeGenOptLevel::Default));
}

Backend::~Backend() = default;

void Backend::optimize(ArrayRef<std::string> exported) {
  StringSet<> isExported(from_range, exported);
  for (GlobalVariable &variable : module.globals())
    if (!variable.isDeclaration() && !variable.hasAppendingLinkage() &&
        !isExported.contains(variable.getName()))
      variable.setLinkage(GlobalValue::InternalLinkage);
  for (GlobalAlias &alias : module.aliases()) {
    alias.replaceAllUsesWith(alias.getAliasee());
    if (!isExported.contains(alias.getName()))
      alias.setLinkage(GlobalValue::InternalLinkage);
  }
  for (Function &function : module) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");

    // A kernel that is local to its file is still launched.
    if (isKernel(function) && function.isDiscardableIfUnused())
      function.setLinkage(GlobalValue::WeakODRLinkage);
    if (function.isDeclaration() || isKernel(function) || isExported.contains(function.getName()))
      continue;
    function.setLinkage(GlobalValue::InternalLinkage);

    // libdevice keeps its rare slow paths out of line, and they stay there.
    if (function.hasFnAttribute(Attribute::NoInline) && !function.hasOptNone())
      continue;
    function.removeFnAttr(Attribute::OptimizeNone);
    function.removeFnAttr(Attribute::NoInline);
    function.addFnAttr(Attribute::AlwaysInline);
  }
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
  FunctionPassManager cleanUp;
  cantFail(builder.parsePassPipeline(cleanUp, "early-cse,adce"));
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    bool paired = pairHalves(function), widened = widenIntegers(function);
    if (paired || widened) {
      functions.invalidate(function, PreservedAnalyses::none());
      cleanUp.run(function, functions);
    }
    sinkLoads(function);
  }
}

/// The back end drops `nontemporal`, so such accesses become inline PTX with the .cs cache hint.
static void hintStreaming(Instruction &access) {
  auto *vector = dyn_cast<FixedVectorType>(getLoadStoreType(&access));
  Value *pointer = getLoadStorePointerOperand(&access);
  if (!vector || vector->getPrimitiveSizeInBits() != 128 ||
      pointer->getType()->getPointerAddressSpace() != 1 || getLoadStoreAlignment(&access) < 16)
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

Result<std::string> Backend::emitPtx() {
  for (Function &function : module)
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (isa<LoadInst, StoreInst>(instruction) &&
          instruction.hasMetadata(LLVMContext::MD_nontemporal))
        hintStreaming(instruction);
      else if (auto *call = dyn_cast<CallInst>(&instruction);
               call && call->getIntrinsicID() == Intrinsic::nvvm_prefetch_global_L2)
        prefetchAnywhere(*call);
  SmallString<0> ptx;
  raw_svector_ostream stream(ptx);
  static SkipStrengthReduction gate;
  module.getContext().setOptPassGate(gate);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::AssemblyFile))
    return makeError(StatusCode::Unavailable,
                     "this LLVM cannot emit PTX; build against one with the NVPTX target");
  passes.run(module);
  return truncateBeforeStores(ptx);
}

} // namespace kernelfuse
