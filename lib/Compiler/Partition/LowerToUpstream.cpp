// kernel-lower-to-upstream: compiles the outlined programs, and leaves calls of the runtime.

#include "Support.h"
#include "kernelfuse/Compiler/Pipeline.h"
#include "kernelfuse/Compiler/Program.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Transforms.h"
#include "kernelfuse/Files/Files.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Target/ParameterLayout.h"
#include "kernelfuse/runtime.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kernelfuse {
#define GEN_PASS_DEF_KERNELLOWERTOUPSTREAM
#include "kernelfuse/Passes.h.inc"
} // namespace kernelfuse

namespace kernelfuse::partition {
namespace {

/// Gives a program's function the body that runs its artifact.
class Caller {
public:
  Caller(func::FuncOp program, SymbolTable &symbols)
      : program(program), symbols(symbols), e(program.getLoc(), replaceBody(program)),
        pointer(e.getType<LLVM::LLVMPointerType>()) {}
  LogicalResult emit(StringRef artifact, KfDeviceKind device);

private:
  static Block *replaceBody(func::FuncOp program) {
    program.eraseBody();
    return program.addEntryBlock();
  }
  LLVM::GlobalOp addGlobal(StringRef suffix, Type type, Attribute value);
  LLVM::GlobalOp addBytes(StringRef suffix, StringRef bytes) {
    return addGlobal(suffix, LLVM::LLVMArrayType::get(e.getI8Type(), bytes.size()),
                     e.getStringAttr(bytes));
  }
  LLVM::GlobalOp addEmbedded(StringRef artifact, KfDeviceKind device);
  Value call(StringRef name, Type result, ValueRange arguments, size_t fixed = SIZE_MAX);
  void callOrExit(StringRef name);
  Value getWord(int64_t number) {
    return LLVM::GEPOp::create(e, pointer, e.getI64Type(), words,
                               LLVM::GEPArg(static_cast<int32_t>(number)));
  }
  void putWord(Value value) {
    LLVM::StoreOp::create(e, e.toBits(value).toWidth(64), getWord(next++));
  }
  Int getAddress(Value buffer) {
    return e.toBits(memref::ExtractAlignedPointerAsIndexOp::create(e, buffer));
  }
  void putArgument(Value argument);

  func::FuncOp program;
  SymbolTable &symbols;
  Emitter e;
  Type pointer;
  Value embedded, words, diagnostics;
  LLVM::GlobalOp format;
  int64_t next = 0;
  bool hasFailed = false;
};
} // namespace

/// One with no value can be written.
LLVM::GlobalOp Caller::addGlobal(StringRef suffix, Type type, Attribute value) {
  OpBuilder builder(program);
  auto global =
      LLVM::GlobalOp::create(builder, program.getLoc(), type, /*isConstant=*/value != nullptr,
                             LLVM::Linkage::Private, (program.getName() + suffix).str(), value);
  symbols.insert(global);
  return global;
}

/// A `KfEmbedded`.
LLVM::GlobalOp Caller::addEmbedded(StringRef artifact, KfDeviceKind device) {
  LLVM::GlobalOp name = addBytes("_name", program.getName().str() + '\0'),
                 bytes = addBytes("_artifact", artifact);
  auto type = LLVM::LLVMStructType::getLiteral(
      e.getContext(), {pointer, pointer, e.getI64Type(), e.getI32Type(), pointer});
  LLVM::GlobalOp global = addGlobal("_embedded", type, nullptr);
  ImplicitLocOpBuilder b = ImplicitLocOpBuilder::atBlockEnd(
      program.getLoc(), &global.getInitializerRegion().emplaceBlock());
  Value made = LLVM::ZeroOp::create(b, type);
  Values fields{LLVM::AddressOfOp::create(b, name), LLVM::AddressOfOp::create(b, bytes),
                LLVM::ConstantOp::create(b, b.getI64Type(), std::ssize(artifact)),
                LLVM::ConstantOp::create(b, b.getI32Type(), int64_t{device})};
  for (auto [number, field] : llvm::enumerate(fields))
    made = LLVM::InsertValueOp::create(b, made, field, static_cast<int64_t>(number));
  LLVM::ReturnOp::create(b, made);
  return global;
}

/// The arguments after `fixed` are variadic.
Value Caller::call(StringRef name, Type result, ValueRange arguments, size_t fixed) {
  auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(arguments.take_front(fixed).getTypes()), fixed != SIZE_MAX);
  if (!symbols.lookup(name)) {
    OpBuilder builder(program);
    symbols.insert(LLVM::LLVMFuncOp::create(builder, program.getLoc(), name, type));
  }
  auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
  if ((!callee || callee.getFunctionType() != type) && !std::exchange(hasFailed, true))
    emitError(symbols.lookup(name)->getLoc())
        << "the programs need '" << name << "' to be an llvm.func of the type " << type
        << "; rename this";
  return LLVM::CallOp::create(e, type, FlatSymbolRefAttr::get(e.getContext(), name), arguments)
      .getResult();
}

/// A function on tensors has no way to give an error, so it ends the process, as `cf.assert` does.
void Caller::callOrExit(StringRef name) {
  Int status = e(call(name, e.getI32Type(), {embedded, words, diagnostics}));
  e.ifThen(!status.equals(KfOk), [&] {
    Value text = call("kfDiagnosticsGetText", pointer,
                      LLVM::LoadOp::create(e, pointer, diagnostics).getResult());
    call("errx", e.getType<LLVM::LLVMVoidType>(),
         {e.i32(1), LLVM::AddressOfOp::create(e, format), text}, 2);
  });
}

void Caller::putArgument(Value argument) {
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (!type)
    return putWord(argument);
  Value buffer = bufferization::ToBufferOp::create(
      e,
      cast<bufferization::BufferLikeType>(bufferization::getMemRefTypeWithFullyDynamicLayout(type)),
      argument, /*read_only=*/true);
  auto layout = memref::ExtractStridedMetadataOp::create(e, buffer);
  putWord(getAddress(buffer) + e.toBits(layout.getOffset()) * getByteSize(type.getElementType()));
  for (Value number : llvm::concat<Value>(Values(layout.getSizes()), Values(layout.getStrides())))
    putWord(number);
}

LogicalResult Caller::emit(StringRef artifact, KfDeviceKind device) {
  auto countWords = [](Type type) { return 1 + 2 * std::ssize(kernel::getShape(type)); };
  int64_t count = 1;
  for (Type type : llvm::concat<const Type>(program.getArgumentTypes(), program.getResultTypes()))
    count += countWords(type);
  embedded = LLVM::AddressOfOp::create(e, addEmbedded(artifact, device));
  format = addBytes("_format", StringRef("%s", 3));
  words = LLVM::AllocaOp::create(e, pointer, e.getI64Type(), e.i64(count));
  diagnostics = getWord(count - 1);
  llvm::for_each(program.getArguments(), [&](Value argument) { putArgument(argument); });
  callOrExit("kfEmbeddedInferResults");

  Values buffers, results;
  for (Type type : program.getResultTypes()) {
    ArrayRef<int64_t> shape = kernel::getShape(type);
    Values sizes;
    for (auto [d, size] : llvm::enumerate(shape))
      if (ShapedType::isDynamic(size))
        sizes.push_back(e.fromBits(
            e(LLVM::LoadOp::create(e, e.getI64Type(), getWord(next + 1 + static_cast<int64_t>(d)))),
            e.getIndexType()));
    constexpr int64_t alignment = 64;
    buffers.push_back(memref::AllocOp::create(e, MemRefType::get(shape, getElementTypeOrSelf(type)),
                                              sizes, e.getI64IntegerAttr(alignment)));
    putWord(getAddress(buffers.back()));
    next += countWords(type) - 1;
  }
  callOrExit("kfEmbeddedRun");
  for (auto [buffer, type] : llvm::zip_equal(buffers, program.getResultTypes()))
    results.push_back(isa<TensorType>(type)
                          ? Value(bufferization::ToTensorOp::create(
                                e, type, buffer, /*restrict=*/true, /*writable=*/true))
                          : memref::LoadOp::create(e, buffer));
  for (auto [buffer, type] : llvm::zip_equal(buffers, program.getResultTypes()))
    if (!isa<TensorType>(type))
      memref::DeallocOp::create(e, buffer);
  func::ReturnOp::create(e, results);
  return failure(hasFailed);
}

namespace {
struct LowerToUpstream : impl::KernelLowerToUpstreamBase<LowerToUpstream> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createKernelOutlinePrograms()->getDependentDialects(registry);
  }
  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  LogicalResult lower(ModuleOp module, KfDeviceKind kind);
  Result<std::string> compile(func::FuncOp program, const SymbolTable &symbols);
};
} // namespace

Result<std::string> LowerToUpstream::compile(func::FuncOp program, const SymbolTable &symbols) {
  OwningOpRef<ModuleOp> alone = ModuleOp::create(program.getLoc());
  for (NamedAttribute attribute : symbols.getOp()->getDiscardableAttrs())
    if (isa_and_present<kernel::KernelDialect>(attribute.getNameDialect()))
      (*alone)->setAttr(attribute.getName(), attribute.getValue());
  func::FuncOp copy = program.clone();
  alone->push_back(copy);
  copySymbols(program, symbols, *alone);
  // The results are fresh buffers, which no argument shares.
  copy.removeArgAttrsAttr();
  File source{program.getName().str(), {}};
  // As text, in which StableHLO needs no dialect. The command line's flags may not shorten it.
  llvm::raw_string_ostream stream(source.contents);
  alone->print(stream, OpPrintingFlags()
                           .enableDebugInfo(true, /*prettyForm=*/false)
                           .printGenericOpForm()
                           .elideLargeElementsAttrs(INT64_MAX)
                           .elideLargeResourceString(INT64_MAX));
  CompileOptions options{.entry = source.name, .arch = arch};
  for (const std::string &path : libraries) {
    KERNELFUSE_LET(library, readFile(path));
    options.libraries.push_back(std::move(library));
  }
  KERNELFUSE_LET(compiled, Program::compile(source, std::move(options)));
  return compiled.emit(strip ? OutputKind::StrippedArtifact : OutputKind::Artifact);
}

LogicalResult LowerToUpstream::lower(ModuleOp module, KfDeviceKind kind) {
  SymbolTable symbols(module);
  SmallVector<std::pair<func::FuncOp, std::string>> artifacts;
  SetVector<Operation *> called;
  for (func::FuncOp program : module.getOps<func::FuncOp>()) {
    if (!program->hasAttr(kernel::programAttrName))
      continue;
    Result<std::string> artifact = compile(program, symbols);
    if (!artifact.ok())
      return emitStatus(program.getLoc(), artifact.getStatus());
    artifacts.emplace_back(program, std::move(*artifact));
    called.insert_range(listSymbols(program.getOperation(), symbols));
  }
  for (auto &[program, artifact] : artifacts)
    if (failed(Caller(program, symbols).emit(artifact, kind)))
      return failure();
  // What only the programs called is in their artifacts now.
  kernel::eraseUnreached(module, symbols,
                         [&](Operation *symbol) { return called.contains(symbol); });
  return success();
}

LogicalResult LowerToUpstream::run() {
  ModuleOp root = getOperation();
  constexpr std::array<StringRef, 5> devices{"auto", "cuda", "sim", "cpu", "reference"};
  const auto *named = llvm::find(devices, device);
  if (named == devices.end())
    return emitError(root.getLoc())
           << "there is no device '" << device.getValue() << "'; use " << llvm::join(devices, ", ");
  auto isProgram = [](func::FuncOp function) {
    return WalkResult(failure(function->hasAttr(kernel::programAttrName)));
  };
  if (OpPassManager outline(ModuleOp::getOperationName()); !root.walk(isProgram).wasInterrupted()) {
    outline.addPass(createKernelOutlinePrograms());
    if (failed(runPipeline(outline, root)))
      return failure();
  }
  SmallVector<ModuleOp> modules;
  root.walk([&](ModuleOp module) { modules.push_back(module); });
  for (ModuleOp module : modules)
    if (failed(lower(module, static_cast<KfDeviceKind>(named - devices.begin()))))
      return failure();
  kernel::dropKernelAttributes(root);
  return failure(root.walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
                       if (!llvm::is_contained({"kernel", "plan", "block"},
                                               op->getName().getDialectNamespace()))
                         return WalkResult::advance();
                       return op->emitOpError("is in no program; run --kernel-outline-programs to "
                                              "see why, or --kernel-convert-to-linalg");
                     })
                     .wasInterrupted());
}

} // namespace kernelfuse::partition
