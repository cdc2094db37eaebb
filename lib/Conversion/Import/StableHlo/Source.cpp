// Reads the ops of StableHLO and CHLO from MLIR's generic form.

#include "Source.h"

#include "kernelfuse/Conversion/Import.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kernelfuse::import::hlo {

bool isHlo(Operation *op) {
  return llvm::is_contained({"stablehlo", "chlo"}, op->getName().getDialectNamespace());
}

StringRef getName(Operation *op) { return isHlo(op) ? op->getName().stripDialect() : ""; }

StringRef getFunctionName(Operation *op) {
  auto name =
      op->getAttrOfType<StringAttr>(getName(op) == "composite" ? "name" : "call_target_name");
  auto [dialect, own] = name ? name.getValue().split('.') : std::pair<StringRef, StringRef>();
  return llvm::is_contained({"composite", "custom_call"}, getName(op)) &&
                 llvm::is_contained({"chlo", "mhlo"}, dialect)
             ? own
             : getName(op);
}

Type toSignless(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.clone(toSignless(tensor.getElementType()));
  return type.isInteger() ? IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth())
                          : type;
}

Dims getIntegers(Operation *op, StringRef name, size_t count, int64_t fill) {
  if (auto array = op->getAttrOfType<DenseI64ArrayAttr>(name))
    return Dims(array.asArrayRef());
  auto dense = op->getAttrOfType<DenseIntElementsAttr>(name);
  constexpr int64_t most = 64;
  if (!dense || !dense.getElementType().isSignlessInteger(64) || dense.size() > most)
    return Dims(count, fill);
  return Dims(dense.getValues<int64_t>());
}

int64_t getInteger(Operation *op, StringRef name) {
  auto integer = op->getAttrOfType<IntegerAttr>(name);
  return integer ? integer.getValue().trySExtValue().value_or(-1) : -1;
}

/// It is opaque here, but a caller may have loaded StableHLO's own dialect. Both print alike.
static std::string print(Operation *op, StringRef name) {
  Attribute attribute = op->getAttr(name);
  return attribute ? llvm::formatv("{0}", attribute).str() : "";
}

Dims getField(Operation *op, StringRef name, StringRef field) {
  std::string text = print(op, name);
  llvm::erase_if(text, llvm::isSpace);
  size_t at = std::min(text.find(("<" + field + "=").str()), text.find(("," + field + "=").str()));
  StringRef rest = StringRef(text).substr(at).split('=').second;
  bool isList = rest.consume_front("[");
  Dims numbers;
  for (int64_t number = 0; !rest.consumeInteger(10, number);) {
    numbers.push_back(number);
    if (!isList || !rest.consume_front(","))
      break;
  }
  return numbers;
}

std::string getCase(Operation *op, StringRef name) {
  return StringRef(print(op, name)).rtrim("> ").rsplit(' ').second.str();
}

bool areDimensions(ArrayRef<int64_t> dimensions, int64_t rank) {
  return std::ssize(dimensions) + std::ssize(listOthers(dimensions, rank)) == rank;
}

Dims listOthers(ArrayRef<int64_t> dimensions, int64_t rank) {
  return llvm::filter_to_vector(llvm::seq(rank),
                                [&](int64_t d) { return !llvm::is_contained(dimensions, d); });
}

namespace {
/// It takes any op, type and attribute in the generic form, and knows nothing of them.
class OpaqueDialect : public Dialect {
public:
  OpaqueDialect(StringRef name, MLIRContext *context, TypeID id) : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(), type ? type : NoneType::get(getContext()));
  }
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(refuseCustomForm);
  }

private:
  static ParseResult refuseCustomForm(OpAsmParser &parser, OperationState &) {
    return parser.emitError(parser.getNameLoc(),
                            "is in StableHLO's custom form, and only the generic one is read; "
                            "print the module with print_generic_op_form=True");
  }
};

constexpr std::array opaqueNames{"stablehlo", "chlo", "sdy"};

template <size_t Number>
struct Opaque : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Opaque)
  explicit Opaque(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context, TypeID::get<Opaque>()) {}
  static StringRef getDialectNamespace() { return opaqueNames[Number]; }
};
} // namespace

} // namespace kernelfuse::import::hlo

void kernelfuse::registerOpaqueStableHlo(DialectRegistry &registry) {
  using import::hlo::Opaque;
  registry.insert<Opaque<0>, Opaque<1>, Opaque<2>>();
}
