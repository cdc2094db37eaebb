// A module on its way through the linker: how it comes in, and its errors.

#include "State.h"
#include "kernelfuse/IR/Diagnostics.h"
#include "kernelfuse/Target/FatalErrors.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstrTypes.h"

using namespace mlir;

namespace kernelfuse::link {

LinkedModule::State::State(Location origin)
    : diagnostics(*origin.getContext()), place(getPlace(origin)) {
  // Without a handler, LLVM prints its diagnostics and exits on an error.
  context->setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo *info, void *owner) {
        if (info->getSeverity() != llvm::DS_Error)
          return;
        std::string text;
        llvm::raw_string_ostream stream(text);
        llvm::DiagnosticPrinterRawOStream printer(stream);
        info->print(printer);
        static_cast<State *>(owner)->report(invalidInput(StringRef(text).trim().str()));
      },
      this);
}

void LinkedModule::State::report(ArrayRef<Problem> problems) {
  auto locate = [&](const Place &at) -> Location {
    if (at.file.empty())
      return UnknownLoc::get(&diagnostics);
    return FileLineColLoc::get(&diagnostics, at.file, at.line, at.column);
  };
  for (const Problem &problem : problems) {
    InFlightDiagnostic error = emitError(locate(problem.error.place), problem.error.text);
    setStatusCode(*error.getUnderlyingDiagnostic(), problem.code);
    for (const Message &note : problem.notes)
      error.attachNote(locate(note.place)) << note.text;
    hasFailed = true;
  }
}

bool LinkedModule::State::guard(function_ref<void()> work) {
  std::optional<std::string> fatal = catchFatalError(work);
  if (!fatal)
    return true;
  if (!hasFailed)
    report(invalidInput("LLVM cannot compile this: ", *fatal,
                        "; check that the code suits the architecture"));
  // They may be half changed, so they cannot even be destroyed.
  std::ignore = program.module.release();
  std::ignore = context.release();
  for (LLVMCode &library : libraries)
    std::ignore = library.module.release();
  return false;
}

std::vector<const Unit *> LinkedModule::State::withNatives(std::vector<const Unit *> first) const {
  for (const NativeCode &native : natives)
    first.push_back(&native.unit);
  return first;
}

LinkedModule::LinkedModule(Location origin) : state(std::make_unique<State>(origin)) {}
LinkedModule::~LinkedModule() = default;

/// CUDA's bool is 0 or 1, and LLVM would pass true with all bits set.
static void passBoolsAsBytes(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Argument &parameter : function.args()) {
      if (!function.isDeclaration() || function.isIntrinsic() ||
          !parameter.getType()->isIntegerTy(1))
        continue;
      parameter.addAttr(llvm::Attribute::ZExt);
      for (llvm::User *user : function.users())
        if (auto *call = dyn_cast<llvm::CallBase>(user))
          call->addParamAttr(parameter.getArgNo(), llvm::Attribute::ZExt);
    }
}

std::unique_ptr<LinkedModule> LinkedModule::translate(ModuleOp module,
                                                      ArrayRef<std::string> entries) {
  auto linked = std::make_unique<LinkedModule>(module.getLoc());
  State &state = *linked->state;
  // From a user and what it uses, or nothing, to the place.
  DenseMap<std::pair<StringRef, StringRef>, LocationAttr> places;
  for (auto user : module.getOps<SymbolOpInterface>()) {
    places[{user.getName(), {}}] = user.getLoc();
    user->walk([&](Operation *op) {
      if (auto call = dyn_cast<LLVM::CallOp>(op); call && call.getCallee())
        places.try_emplace({user.getName(), *call.getCallee()}, op->getLoc());
      if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
        places.try_emplace({user.getName(), address.getGlobalName()}, op->getLoc());
    });
    // A private function is no business of the libraries'.
    if (auto function = dyn_cast<LLVM::LLVMFuncOp>(*user);
        function && function.isPrivate() && !function.isExternal())
      function.setLinkage(LLVM::Linkage::Internal);
  }
  state.program.module =
      translateModuleToLLVMIR(module, *state.context, "kernelfuse", /*disableVerification=*/true);
  if (!state.program.module)
    return nullptr;
  setGpuTarget(*state.program.module);
  passBoolsAsBytes(*state.program.module);
  markShufflesPure(*state.program.module);
  state.program.unit =
      readSymbols(*state.program.module, {},
                  [&](const llvm::GlobalValue &user, const llvm::GlobalValue *used, const auto *) {
                    LocationAttr found =
                        places.lookup({user.getName(), used ? used->getName() : StringRef()});
                    return found ? getPlace(found) : state.place;
                  });
  state.exported = entries;
  llvm::StringSet<> isEntry(llvm::from_range, entries);
  for (Symbol &symbol : state.program.unit.symbols)
    symbol.isRoot =
        (symbol.isDefined && symbol.kind == Symbol::Kind::Kernel) || isEntry.contains(symbol.name);
  return linked;
}

std::unique_ptr<LinkedModule> LinkedModule::read(MLIRContext &context, const File &file) {
  auto linked = std::make_unique<LinkedModule>(FileLineColLoc::get(&context, file.name, 0, 0));
  State &state = *linked->state;
  state.isForeign = true;
  state.isPtx = isPtx(file);
  if (state.isPtx) {
    state.program.module = std::make_unique<llvm::Module>("libraries", *state.context);
    setGpuTarget(*state.program.module);
    state.report(state.natives.emplace_back(readPtx(file)).problems);
  } else if (state.guard([&] { state.program = readLLVM(file, *state.context); })) {
    state.report(state.program.problems);
  }
  if (state.isPtx ? !state.natives.front().isWhole : !state.program.module)
    return nullptr;
  // ptxas assembles dead functions too, where LLVM drops them.
  for (Symbol &symbol : state.getProgram().symbols)
    symbol.isRoot |=
        symbol.isDefined &&
        (state.isPtx || symbol.kind == Symbol::Kind::Kernel ||
         (symbol.kind == Symbol::Kind::Variable && symbol.linkage != Symbol::Linkage::Local));
  for (const Symbol &symbol : state.program.unit.symbols) {
    if (!symbol.isRoot)
      continue;
    state.exported.push_back(symbol.name);
    if (!isPtxName(symbol.name))
      state.report(Problem{
          {symbol.place, quote(symbol.name) + " is no name in PTX; use letters, digits, _ and $"},
          {}});
  }
  if (!state.isPtx && llvm::none_of(*state.program.module, isKernel)) {
    state.report(invalidInput(
        "there is no kernel here; define a ptx_kernel function, or pass this file with --link"));
    return nullptr;
  }
  return linked;
}

std::string LinkedModule::getStatedTarget() const {
  return state->isPtx ? state->natives.front().target
                      : llvm::find_if(*state->program.module, isKernel)
                            ->getFnAttribute("target-cpu")
                            .getValueAsString()
                            .str();
}

bool LinkedModule::isSelfContained() const { return !state->needsNatives; }

llvm::Module &LinkedModule::getModule() const { return *state->program.module; }

std::pair<std::unique_ptr<llvm::LLVMContext>, std::unique_ptr<llvm::Module>>
LinkedModule::takeModule() {
  state->context->setDiagnosticHandlerCallBack([](const llvm::DiagnosticInfo *, void *) {});
  return {std::move(state->context), std::move(state->program.module)};
}

} // namespace kernelfuse::link
