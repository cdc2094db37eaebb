// Turns a kernel's NVPTX module into host code that calls the scheduler's hooks.

#include "Instrument.h"

#include "kernelfuse/Support/Hardware.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Support/SourceMgr.h"

#include <cmath>

using namespace llvm;

namespace kernelfuse::simulator {

static constexpr StringLiteral entryName = "simulator.entry";

// As the hardware's fastest functions do, these take what is subnormal for 0.
static float flush(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? x * 0 : x; }
static float invertRoughly(float x) { return flush(1 / flush(x)); }
static float raiseTwo(float x) { return flush(std::exp2(x)); }
static float takeLogarithm(float x) { return std::log2(flush(x)); }

/// The hardware's reciprocal of an f64 reads and writes the top 32 bits alone.
static double invertTopHalf(double x) {
  auto cut = [](double y) { return std::bit_cast<double>(std::bit_cast<uint64_t>(y) >> 32 << 32); };
  return cut(1 / cut(x));
}

namespace {
class Instrumenter {
public:
  explicit Instrumenter(Module &module) : module(module), b(module.getContext()) {}

  size_t placeSharedVariables();
  void instrument(Instruction &instruction);
  void createEntry(Function &kernel);

  StringMap<void *> symbols;

private:
  template <typename Hook>
  Value *call(StringRef name, Hook *hook, Type *result, ArrayRef<Value *> arguments) {
    std::string symbol = "simulator." + name.str();
    symbols[symbol] = reinterpret_cast<void *>(hook);
    auto types = map_to_vector(arguments, [](Value *argument) { return argument->getType(); });
    return b.CreateCall(module.getOrInsertFunction(symbol, FunctionType::get(result, types, false)),
                        arguments);
  }
  template <typename Enum>
  Value *getInt(Enum value) {
    return b.getInt32(static_cast<uint32_t>(value));
  }

  Value *replaceIntrinsic(CallInst &intrinsic);
  Value *touch(Value *pointer, Value *bytes, Align alignment, Touch kind);

  Module &module;
  IRBuilder<> b;
  uint32_t sites = 0;
};
} // namespace

size_t Instrumenter::placeSharedVariables() {
  size_t bytes = 0;
  for (GlobalVariable &variable : make_early_inc_range(module.globals())) {
    if (variable.getAddressSpace() != NVPTXAS::ADDRESS_SPACE_SHARED)
      continue;
    size_t offset = alignTo(bytes, vectorBytes);
    bytes = offset + module.getDataLayout().getTypeAllocSize(variable.getValueType());
    convertUsersOfConstantsToInstructions({&variable});
    DenseMap<Function *, Value *> addresses;
    for (Use &use : make_early_inc_range(variable.uses())) {
      Function *function = cast<Instruction>(use.getUser())->getFunction();
      Value *&address = addresses[function];
      if (!address) {
        b.SetInsertPointPastAllocas(function);
        address = b.CreatePtrAdd(call("shared", hooks::getSharedMemory, variable.getType(), {}),
                                 b.getInt64(offset));
      }
      use.set(address);
    }
    variable.eraseFromParent();
  }
  return bytes;
}

Value *Instrumenter::touch(Value *pointer, Value *bytes, Align alignment, Touch kind) {
  unsigned space = pointer->getType()->getPointerAddressSpace();
  // A thread's own variables and a library's tables are the host's business.
  if ((space != NVPTXAS::ADDRESS_SPACE_GLOBAL && space != NVPTXAS::ADDRESS_SPACE_SHARED) ||
      isa<GlobalVariable>(getUnderlyingObject(pointer)))
    return nullptr;
  return call("touch", hooks::touch, b.getVoidTy(),
              {b.CreatePtrToInt(pointer, b.getInt64Ty()), bytes, getInt(alignment.value()),
               getInt(kind), getInt(space == NVPTXAS::ADDRESS_SPACE_SHARED)});
}

Value *Instrumenter::replaceIntrinsic(CallInst &intrinsic) {
  auto read = [&](Register which) {
    return call("register", hooks::readRegister, b.getInt32Ty(), getInt(which));
  };
  auto exchange = [&](Exchange kind, Value *operand) {
    Value *value = b.CreateZExt(intrinsic.getArgOperand(1), b.getInt32Ty());
    return call("exchange", hooks::exchange, b.getInt32Ty(),
                {getInt(++sites), getInt(kind), value, operand});
  };
  switch (intrinsic.getIntrinsicID()) {
  case Intrinsic::nvvm_read_ptx_sreg_tid_x:
    return read(Register::Thread);
  case Intrinsic::nvvm_read_ptx_sreg_ctaid_x:
    return read(Register::Block);
  case Intrinsic::nvvm_read_ptx_sreg_ntid_x:
    return read(Register::Threads);
  case Intrinsic::nvvm_read_ptx_sreg_nctaid_x:
    return read(Register::Blocks);
  case Intrinsic::nvvm_read_ptx_sreg_ctaid_y:
    return read(Register::BlockY);
  // Our kernels wait for nothing else between the two.
  case Intrinsic::nvvm_barrier_cluster_arrive:
  case Intrinsic::nvvm_barrier_cluster_arrive_relaxed:
    return b.CreateIntrinsic(Intrinsic::donothing, {});
  case Intrinsic::nvvm_barrier_cluster_wait:
    return call("clusterBarrier", hooks::clusterBarrier, b.getVoidTy(), getInt(++sites));
  case Intrinsic::nvvm_mapa_shared_cluster:
    return call("mapShared", hooks::mapShared, intrinsic.getType(),
                {intrinsic.getArgOperand(0), intrinsic.getArgOperand(1),
                 getInt(module.getDataLayout()
                            .getTypeStoreSize(intrinsic.user_back()->getAccessType())
                            .getFixedValue())});
  case Intrinsic::nvvm_prefetch_global_L2:
    return touch(intrinsic.getArgOperand(0), getInt(1), Align(), Touch::Prefetch);
  case Intrinsic::nvvm_barrier_cta_sync_aligned_all:
    return call("barrier", hooks::barrier, b.getVoidTy(), getInt(++sites));
  case Intrinsic::nvvm_shfl_sync_up_i32:
    return exchange(Exchange::ShuffleUp, intrinsic.getArgOperand(2));
  case Intrinsic::nvvm_shfl_sync_down_i32:
    return exchange(Exchange::ShuffleDown, intrinsic.getArgOperand(2));
  case Intrinsic::nvvm_shfl_sync_idx_i32:
    return exchange(Exchange::ShuffleIndex, intrinsic.getArgOperand(2));
  case Intrinsic::nvvm_rcp_approx_ftz_f:
    return call("invert", invertRoughly, b.getFloatTy(), intrinsic.getArgOperand(0));
  case Intrinsic::nvvm_ex2_approx_ftz:
    return call("exp2", raiseTwo, b.getFloatTy(), intrinsic.getArgOperand(0));
  case Intrinsic::nvvm_lg2_approx_ftz_f:
    return call("log2", takeLogarithm, b.getFloatTy(), intrinsic.getArgOperand(0));
  case Intrinsic::nvvm_lg2_approx_f:
    return b.CreateUnaryIntrinsic(Intrinsic::log2, intrinsic.getArgOperand(0));
  case Intrinsic::nvvm_sqrt_approx_f:
    return b.CreateUnaryIntrinsic(Intrinsic::sqrt, intrinsic.getArgOperand(0));
  case Intrinsic::nvvm_rcp_approx_ftz_d:
    return call("invertWide", invertTopHalf, b.getDoubleTy(), intrinsic.getArgOperand(0));
  case Intrinsic::nvvm_bar_warp_sync:
    call("exchange", hooks::exchange, b.getInt32Ty(),
         {getInt(++sites), getInt(Exchange::Ballot), getInt(0), getInt(0)});
    return b.CreateIntrinsic(Intrinsic::donothing, {});
  case Intrinsic::nvvm_vote_ballot_sync:
    return exchange(Exchange::Ballot, getInt(0));
  case Intrinsic::nvvm_cp_async_bulk_prefetch_L2:
    return touch(intrinsic.getArgOperand(0), intrinsic.getArgOperand(1), Align(vectorBytes),
                 Touch::Prefetch);
  default:
    return nullptr;
  }
}

void Instrumenter::instrument(Instruction &instruction) {
  b.SetInsertPoint(&instruction);
  auto getBytes = [&](Type *type) {
    return getInt(module.getDataLayout().getTypeStoreSize(type).getFixedValue());
  };
  // A hint of no use here, which the host would turn into weakly ordered stores.
  instruction.setMetadata(LLVMContext::MD_nontemporal, nullptr);
  if (auto *load = dyn_cast<LoadInst>(&instruction)) {
    touch(load->getPointerOperand(), getBytes(load->getType()), load->getAlign(),
          load->isSimple() ? Touch::Load : Touch::Poll);
  } else if (auto *store = dyn_cast<StoreInst>(&instruction)) {
    touch(store->getPointerOperand(), getBytes(getLoadStoreType(store)), store->getAlign(),
          store->isSimple() ? Touch::Store : Touch::Post);
  } else if (auto *update = dyn_cast<AtomicRMWInst>(&instruction)) {
    touch(update->getPointerOperand(), getBytes(update->getType()), update->getAlign(),
          Touch::Post);
  } else if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction)) {
    touch(swap->getPointerOperand(), getBytes(swap->getNewValOperand()->getType()),
          swap->getAlign(),
          swap->getCompareOperand() == swap->getNewValOperand() ? Touch::Poll : Touch::Post);
  } else if (auto *intrinsic = dyn_cast<CallInst>(&instruction)) {
    if (Value *replacement = replaceIntrinsic(*intrinsic)) {
      intrinsic->replaceAllUsesWith(replacement);
      intrinsic->eraseFromParent();
    }
  }
}

void Instrumenter::createEntry(Function &kernel) {
  kernel.setCallingConv(CallingConv::C);
  auto *entry = Function::Create(FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
                                 GlobalValue::ExternalLinkage, entryName, module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<Value *> arguments;
  for (Argument &parameter : kernel.args())
    arguments.push_back(
        b.CreateLoad(parameter.getType(),
                     b.CreateConstGEP1_64(b.getInt64Ty(), entry->getArg(0), parameter.getArgNo())));
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
}

/// Unoptimised host code may give every value a place on the stack.
static size_t getStackBytes(const Module &module) {
  constexpr size_t forCalls = 128 << 10, pageBytes = 4096;
  size_t bytes = forCalls;
  for (const Function &function : module)
    for (const Instruction &instruction : instructions(function)) {
      bytes += vectorBytes;
      if (const auto *variable = dyn_cast<AllocaInst>(&instruction))
        bytes += variable->getAllocationSize(module.getDataLayout())
                     .value_or(TypeSize::getFixed(forCalls));
    }
  return alignTo(bytes, pageBytes);
}

Result<std::shared_ptr<SimulatedKernel>> instrument(const KernelImage &image) {
  auto context = std::make_unique<LLVMContext>();
  SMDiagnostic error;
  std::unique_ptr<Module> module = parseIR({image.bitcode, image.name}, error, *context);
  Function *function = module ? module->getFunction(image.name) : nullptr;
  if (!function)
    return invalidInput("kernel '", image.name,
                        "' has no LLVM IR for the simulator; compile its program for this device");

  auto kernel = std::make_shared<SimulatedKernel>();
  StringRef cluster = function->getFnAttribute("nvvm.cluster_dim").getValueAsString();
  cluster.consumeInteger(10, kernel->clusterBlocks);
  Instrumenter instrumenter(*module);
  kernel->sharedBytes = instrumenter.placeSharedVariables();
  for (Function &each : *module)
    for (Instruction &instruction : make_early_inc_range(instructions(each)))
      instrumenter.instrument(instruction);
  instrumenter.createEntry(*function);
  kernel->stackBytes = getStackBytes(*module);

  KERNELFUSE_LET(code, HostJit::create(std::move(context), std::move(module),
                                       std::move(instrumenter.symbols)));
  KERNELFUSE_LET(entry, code->find(entryName));
  kernel->code = std::move(code);
  kernel->entry = reinterpret_cast<Entry>(entry);
  return kernel;
}

} // namespace kernelfuse::simulator
