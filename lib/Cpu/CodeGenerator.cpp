// Compiles the CPU's kernels from LLVM IR to machine code.

#include "kernelfuse/Cpu/CodeGenerator.h"

#include "kernelfuse/Host/HostJit.h"
#include "kernelfuse/Target/FatalErrors.h"
#include "kernelfuse/Target/Optimizer.h"

#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;

namespace kernelfuse::cpu {

/// The vectors and the loops are made already. What is left is to put buffers in registers, and to
/// hoist what does not change.
static constexpr StringLiteral pipeline =
    "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),simplifycfg,early-cse,adce)";

/// When a mask depends on the bits of one 16-bit float, LLVM tries to move the float straight to a
/// mask register, and has no instruction for that. So the bits pass through empty assembly.
static void hideBitsOfHalves(Function &function) {
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    auto *bits = dyn_cast<BitCastInst>(&instruction);
    if (!bits || !bits->getSrcTy()->is16bitFPTy() || !bits->getDestTy()->isIntegerTy())
      continue;
    auto *type = FunctionType::get(bits->getDestTy(), {bits->getDestTy()}, /*isVarArg=*/false);
    CallInst *hidden = IRBuilder<>(bits->getNextNode())
                           .CreateCall(InlineAsm::get(type, "", "=r,0", false), {bits});
    bits->replaceUsesWithIf(hidden, [&](Use &use) { return use.getUser() != hidden; });
  }
}

std::string getProcessorName() { return sys::getHostCPUName().str(); }

Result<std::string> generateCode(Module &module, const InstructionSet &set) {
  KERNELFUSE_TRY(retargetToHost(module));
  orc::JITTargetMachineBuilder builder{Triple(sys::getProcessTriple())};
  builder.setCPU(set.processor.str())
      .setRelocationModel(Reloc::PIC_)
      .setCodeModel(CodeModel::Small);
  builder.setCodeGenOptLevel(CodeGenOptLevel::Less);
  Expected<std::unique_ptr<TargetMachine>> machine = builder.createTargetMachine();
  if (!machine)
    return describeHostFailure(machine.takeError());
  module.setTargetTriple((*machine)->getTargetTriple());
  module.setDataLayout((*machine)->createDataLayout());
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.addFnAttr("tune-cpu", getProcessorName());
    function.addFnAttr("prefer-vector-width", std::to_string(8 * set.vectorBytes));
  }
  Result<std::string> object = std::string();
  std::optional<std::string> fatal = catchFatalError([&] {
    Optimizer(**machine).run(module, pipeline);
    if (set.hasMasks)
      for_each(module, hideBitsOfHalves);
    Expected<std::unique_ptr<MemoryBuffer>> made = orc::SimpleCompiler(**machine)(module);
    object = made ? Result<std::string>((*made)->getBuffer().str())
                  : describeHostFailure(made.takeError());
  });
  if (fatal)
    return invalidInput("LLVM cannot compile this for the CPU: ", *fatal,
                        "; use the device reference");
  return object;
}

} // namespace kernelfuse::cpu
