// Reads modules of LLVM IR, and their symbols.

#include "LLVMReader.h"

#include "Libdevice.h"
#include "kernelfuse/Support/Encoding.h"
#include "kernelfuse/Target/Backend.h"

#include "llvm/AsmParser/AsmParserContext.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace kernelfuse::link {

static int64_t getBytes(Type *type, const Module &module) {
  return type->isSized() ? static_cast<int64_t>(
                               module.getDataLayout().getTypeAllocSize(type).getKnownMinValue())
                         : 0;
}

/// Narrow integers are passed in 32 bits, and all else that is not a plain word as bytes.
static Slot getSlot(Type *type, const Module &module) {
  int64_t bytes = getBytes(type, module);
  if (type->isIntegerTy() && bytes <= 8)
    return {Slot::Kind::Integer, std::max<int64_t>(bytes, 4), std::nullopt};
  if (type->isFloatTy() || type->isDoubleTy())
    return {Slot::Kind::Float, bytes, std::nullopt};
  if (type->isPointerTy() || type->isVoidTy())
    return {Slot::Kind::Integer, bytes, std::nullopt};
  return {Slot::Kind::Bits, 1, bytes};
}

static Signature getSignature(FunctionType *type, const AttributeList &attributes,
                              const Module &module) {
  Signature signature{{getSlot(type->getReturnType(), module)}, {}};
  for (auto [number, parameter] : enumerate(type->params())) {
    Type *byValue = attributes.getParamByValType(number);
    signature.slots.push_back(byValue ? Slot{Slot::Kind::Bits, 1, getBytes(byValue, module)}
                                      : getSlot(parameter, module));
  }
  if (type->isVarArg())
    signature.slots.push_back({Slot::Kind::Integer, 8, std::nullopt});
  // Files name their structs as they like, so those are spelled out.
  std::function<Type *(Type *)> spell = [&](Type *part) -> Type * {
    if (auto *array = dyn_cast<ArrayType>(part))
      return ArrayType::get(spell(array->getElementType()), array->getNumElements());
    auto *record = dyn_cast<StructType>(part);
    return record ? StructType::get(part->getContext(), map_to_vector(record->elements(), spell),
                                    record->isPacked())
                  : part;
  };
  raw_string_ostream(signature.type) << *FunctionType::get(
      spell(type->getReturnType()), map_to_vector(type->params(), spell), type->isVarArg());
  return signature;
}

Symbol readSymbol(const GlobalValue &value, Place place) {
  Symbol symbol{.name = value.getName().str(),
                .place = std::move(place),
                .isDefined = !value.isDeclaration()};
  if (value.hasLocalLinkage())
    symbol.linkage = Symbol::Linkage::Local;
  else if (!value.hasExternalLinkage())
    symbol.linkage = Symbol::Linkage::Weak;
  const auto *function = dyn_cast_if_present<Function>(value.getAliaseeObject());
  if (!function) {
    symbol.kind = Symbol::Kind::Variable;
    symbol.bytes = getBytes(value.getValueType(), *value.getParent());
    symbol.isOptional = value.getAddressSpace() == NVPTXAS::ADDRESS_SPACE_SHARED;
  } else if (function == &value && function->getCallingConv() == CallingConv::PTX_Kernel) {
    symbol.kind = Symbol::Kind::Kernel;
    symbol.bytes = getParameterLayout(*function).getBytes();
  } else {
    symbol.signature =
        getSignature(function->getFunctionType(), function->getAttributes(), *value.getParent());
  }
  return symbol;
}

namespace {
/// Collects one symbol's uses: the first call of each function, and the first other use.
struct UseFinder {
  void visit(const Value *operand, const Instruction *at, const CallBase *call) {
    SmallVector<const Value *> pending{operand};
    while (!pending.empty()) {
      const auto *constant = dyn_cast<Constant>(pending.pop_back_val());
      if (!constant || isa<ConstantData>(constant))
        continue;
      const auto *used = dyn_cast<GlobalValue>(constant);
      if (!seen.insert({constant, used && call ? call->getFunctionType() : nullptr}).second)
        continue;
      if (!used) {
        append_range(pending, constant->operand_values());
      } else if (auto number = numbers.find(used); number != numbers.end()) {
        link::Use &use = uses.emplace_back(
            link::Use{number->second, locate(user, used, at), call != nullptr, std::nullopt});
        if (call && call->getFunctionType() != used->getValueType())
          use.signature =
              getSignature(call->getFunctionType(), call->getAttributes(), *user.getParent());
      }
    }
  }

  const GlobalValue &user;
  const DenseMap<const GlobalValue *, size_t> &numbers;
  Locator locate;
  std::vector<link::Use> &uses;
  DenseSet<std::pair<const Constant *, Type *>> seen;
};
} // namespace

Unit readSymbols(const Module &module, std::string name, Locator locate) {
  Unit unit{std::move(name), {}};
  DenseMap<const GlobalValue *, size_t> numbers;
  for (const GlobalValue &value : module.global_values()) {
    const auto *function = dyn_cast<Function>(&value);
    if (value.hasAppendingLinkage() ||
        (function && function->getIntrinsicID() != Intrinsic::not_intrinsic))
      continue;
    numbers[&value] = unit.symbols.size();
    unit.symbols.push_back(readSymbol(value, locate(value, nullptr, nullptr)));
  }
  for (auto [value, number] : numbers) {
    UseFinder finder{*value, numbers, locate, unit.symbols[number].uses, {}};
    for (const Value *operand : value->operand_values())
      if (operand)
        finder.visit(operand, nullptr, nullptr);
    if (const auto *function = dyn_cast<Function>(value))
      for (const Instruction &instruction : instructions(function))
        for (const llvm::Use &operand : instruction.operands()) {
          const auto *call = dyn_cast<CallBase>(&instruction);
          finder.visit(operand, &instruction,
                       call && call->isCallee(&operand) && isa<GlobalValue>(operand) ? call
                                                                                     : nullptr);
        }
  }
  return unit;
}

LLVMCode readLLVM(const File &file, LLVMContext &context) {
  auto refuse = [&](unsigned line, unsigned column, const Twine &text) {
    return LLVMCode{nullptr, {}, {{{{file.name, line, column}, text.str()}, {}}}};
  };
  StringRef contents = file.contents;
  contents.consume_front(byteOrderMark);
  if (isUtf16(contents))
    return refuse(0, 0, utf16Refusal);
  constexpr StringLiteral archiveMagic = "!<arch>", fatbinMagic = "\x50\xED\x55\xBA";
  if (contents.starts_with(archiveMagic) || contents.starts_with(fatbinMagic))
    return refuse(
        0, 0,
        "archives and fatbins cannot be read; give LLVM IR, bitcode, PTX or a relocatable cubin");
  SMDiagnostic error;
  AsmParserContext places;
  std::unique_ptr<Module> module = parseIR({contents, file.name}, error, context, {}, &places);
  if (!module)
    return refuse(std::max(error.getLineNo(), 0), error.getColumnNo() + 1,
                  "this is not LLVM IR or bitcode that LLVM 22 reads: " + error.getMessage());
  StripDebugInfo(*module);
  std::string faults;
  if (raw_string_ostream stream(faults); verifyModule(*module, &stream))
    return refuse(0, 0, "this LLVM IR is not valid: " + StringRef(faults).trim());

  if (const GlobalVariable *list = module->getNamedGlobal("llvm.global_ctors");
      list && list->hasInitializer() && !list->getInitializer()->isNullValue())
    return refuse(0, 0,
                  "this has global constructors, which nothing would run; give its variables "
                  "constant initialisers");

  setGpuTarget(*module);
  callLibdeviceForMath(*module);
  Unit unit = readSymbols(
      *module, file.name, [&](const GlobalValue &user, const GlobalValue *, const Instruction *at) {
        std::optional<FileLocRange> range =
            at ? places.getInstructionLocation(at)
               : places.getFunctionLocation(dyn_cast<Function>(&user));
        return range ? Place{file.name, range->Start.Line + 1, range->Start.Col + 1}
                     : Place{file.name};
      });
  return {std::move(module), std::move(unit), {}};
}

} // namespace kernelfuse::link
