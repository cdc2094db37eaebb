// LLVM's NVPTX back end: optimises a module and prints its PTX.

#include "kernelfuse/Target/Backend.h"
#include "kernelfuse/Target/Optimizer.h"

#include "InlinePtx.h"
#include "NarrowStores.h"
#include "PairHalves.h"
#include "SinkLoads.h"
#include "UnsignedExtrema.h"
#include "WidenIntegers.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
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

/// Whether every version of PTX can express it.
static bool isPlain(const Instruction &instruction) {
  if (const auto *call = dyn_cast<CallBase>(&instruction)) {
    const Function *callee = call->getCalledFunction();
    return callee && !callee->isTargetIntrinsic();
  }
  const auto *slot = dyn_cast<AllocaInst>(&instruction);
  return !instruction.isAtomic() && (!slot || slot->isStaticAlloca());
}

/// Clang states its toolkit's version on every function. A plain one is not held to that, as old
/// drivers would refuse it for nothing. 0 if it needs none.
static int getStatedPtxVersion(const Function &function) {
  if (!isKernel(function) && all_of(instructions(function), isPlain))
    return 0;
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
    : module(module), architecture(architecture) {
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
  Optimizer optimizer(*machine);
  optimizer.run(module, pipeline);
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    bool paired = pairHalves(function), widened = widenIntegers(function);
    if (paired || widened)
      optimizer.run(function, "early-cse,adce");
    makeExtremaUnsigned(function);
    sinkLoads(function);
  }
}

/// Where unrolling makes a constant `c` of a 64-bit counter, ptxas may assemble `max(c - x, y)` as
/// `max(x - c, y)`, and so for `min`.
static std::string forbidUnrolling(std::string ptx) {
  ptx.insert(ptx.find('\n', ptx.find("\n.address_size") + 1), "\n.pragma \"nounroll\";");
  return ptx;
}

Result<std::string> Backend::emitPtx() {
  useInlinePtx(module);
  if (architecture.roundsToBfloat())
    for_each(module, roundInPlace);
  SmallString<0> ptx;
  raw_svector_ostream stream(ptx);
  static SkipStrengthReduction gate;
  module.getContext().setOptPassGate(gate);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::AssemblyFile))
    return makeError(StatusCode::Unavailable,
                     "this LLVM cannot emit PTX; build against one with the NVPTX target");
  passes.run(module);
  return forbidUnrolling(truncateBeforeStores(ptx));
}

} // namespace kernelfuse
