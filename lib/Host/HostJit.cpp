// Runs LLVM IR on this machine, through ORC.

#include "kernelfuse/Host/HostJit.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <bit>
#include <mutex>

using namespace llvm;

namespace kernelfuse {

Status describeHostFailure(Error error, StringRef details) {
  return makeError(StatusCode::DeviceFailure,
                   "the code cannot run on this host: ", toString(std::move(error)), details.str());
}

/// A 16-bit float travels in the low bits of a float's register.
template <typename Wide, APFloat::Semantics Narrow>
static float narrow(Wide value) {
  APFloat converted(value);
  bool inexact = false;
  converted.convert(APFloat::EnumToSemantics(Narrow), APFloat::rmNearestTiesToEven, &inexact);
  return std::bit_cast<float>(static_cast<uint32_t>(converted.bitcastToAPInt().getZExtValue()));
}

static float widenHalf(float half) {
  return APFloat(APFloat::IEEEhalf(), APInt(16, std::bit_cast<uint32_t>(half) & 0xffff))
      .convertToFloat();
}

/// Conversions that the back end calls, and that older C runtimes lack.
static void addConversions(StringMap<void *> &symbols) {
  symbols["__truncsfbf2"] = reinterpret_cast<void *>(narrow<float, APFloat::S_BFloat>);
  symbols["__truncdfbf2"] = reinterpret_cast<void *>(narrow<double, APFloat::S_BFloat>);
  symbols["__truncsfhf2"] = reinterpret_cast<void *>(narrow<float, APFloat::S_IEEEhalf>);
  symbols["__truncdfhf2"] = reinterpret_cast<void *>(narrow<double, APFloat::S_IEEEhalf>);
  symbols["__extendhfsf2"] = reinterpret_cast<void *>(widenHalf);
}

HostJit::HostJit() = default;
HostJit::~HostJit() = default;

static void registerHostTarget() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
  });
}

Status retargetToHost(Module &module) {
  registerHostTarget();
  Status hasInlinePtx = invalidInput("inline PTX runs only on a GPU; use the device cuda");
  if (!module.getModuleInlineAsm().empty())
    return hasInlinePtx;
  for (Function &function : module) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    if (function.isDeclaration() && function.getName().starts_with("llvm.nvvm.") &&
        !function.use_empty())
      return invalidInput("'", function.getName().str(),
                          "' runs only on a GPU; use the device cuda");
    for (BasicBlock &block : function)
      for (Instruction &instruction : block)
        if (auto *call = dyn_cast<CallBase>(&instruction); call && call->isInlineAsm())
          return hasInlinePtx;
  }
  return {};
}

Result<std::unique_ptr<HostJit>> HostJit::start(StringMap<void *> symbols) {
  registerHostTarget();
  // The baseline processor, since newer ones flush subnormals as they convert to bf16. What is
  // compiled here runs briefly, so compiling it quickly matters most.
  orc::JITTargetMachineBuilder target{Triple(sys::getProcessTriple())};
  target.setCodeGenOptLevel(CodeGenOptLevel::None);
  Expected<std::unique_ptr<orc::LLJIT>> jit = orc::LLJITBuilder()
                                                  .setJITTargetMachineBuilder(std::move(target))
                                                  .setPlatformSetUp(orc::setUpInactivePlatform)
                                                  .create();
  if (!jit)
    return describeHostFailure(jit.takeError());
  auto host = std::make_unique<HostJit>();
  host->jit = std::move(*jit);
  host->jit->getExecutionSession().setErrorReporter([problems = &host->problems](Error error) {
    *problems += "; " + toString(std::move(error));
  });

  addConversions(symbols);
  orc::SymbolMap defined;
  for (const auto &[name, address] : symbols)
    defined[host->jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                                 JITSymbolFlags::Exported};
  if (Error error = host->jit->getMainJITDylib().define(orc::absoluteSymbols(std::move(defined))))
    return describeHostFailure(std::move(error));
  return host;
}

Result<std::unique_ptr<HostJit>> HostJit::create(std::unique_ptr<LLVMContext> context,
                                                 std::unique_ptr<Module> module,
                                                 StringMap<void *> symbols) {
  Module &code = *module;
  orc::ThreadSafeModule owned(std::move(module), std::move(context));
  KERNELFUSE_TRY(retargetToHost(code));
  for (Function &function : code)
    if (void *math = function.isDeclaration() ? findHostMath(function.getName()) : nullptr)
      symbols[function.getName()] = math;
  KERNELFUSE_LET(host, start(std::move(symbols)));
  code.setTargetTriple(host->jit->getTargetTriple());
  code.setDataLayout(host->jit->getDataLayout());
  if (Error error = host->jit->addIRModule(std::move(owned)))
    return describeHostFailure(std::move(error));
  return std::move(host);
}

Result<std::unique_ptr<HostJit>> HostJit::load(StringRef object, void *(*find)(StringRef)) {
  std::unique_ptr<MemoryBuffer> bytes = MemoryBuffer::getMemBufferCopy(object);
  Expected<std::unique_ptr<object::ObjectFile>> file = object::ObjectFile::createObjectFile(*bytes);
  if (!file)
    return describeHostFailure(file.takeError());
  StringMap<void *> symbols;
  for (object::SymbolRef symbol : (*file)->symbols())
    if (std::optional<StringRef> name = expectedToOptional(symbol.getName());
        name &&
        (expectedToOptional(symbol.getFlags()).value_or(0) & object::SymbolRef::SF_Undefined) != 0)
      if (void *address = find(*name))
        symbols[*name] = address;
  KERNELFUSE_LET(host, start(std::move(symbols)));
  if (Error error = host->jit->addObjectFile(std::move(bytes)))
    return describeHostFailure(std::move(error));
  return std::move(host);
}

Result<void *> HostJit::find(StringRef function) {
  Expected<orc::ExecutorAddr> address = jit->lookup(function);
  if (!address)
    return describeHostFailure(address.takeError(), problems);
  return address->toPtr<void *>();
}

} // namespace kernelfuse
