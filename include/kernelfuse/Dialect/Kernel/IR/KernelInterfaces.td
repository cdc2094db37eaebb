// What an op on tensors means. Our ops implement these in lib/Dialect/Kernel/Ops, where upstream's
// views have their models too. An op that has both of the first two is in the language.

include "mlir/IR/OpBase.td"

class Kernel_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::kernelfuse::kernel";
}
defvar Exprs = "::kernelfuse::kernel::Exprs";
defvar Sizes = "::kernelfuse::kernel::Sizes &";
defvar Indexing = "::kernelfuse::kernel::Indexing &";
defvar Element = "const ::kernelfuse::kernel::Element &";
defvar ElementBuilder = "::kernelfuse::kernel::ElementBuilder &";

def Kernel_SizedOp : Kernel_Interface<"SizedOpInterface"> {
  let description = "An op whose results' sizes follow from those of its operands.";
  let methods = [
    InterfaceMethod<"Gives a result's sizes, and states what the op requires of its operands'.",
                    Exprs, "inferSizes", (ins Sizes:$sizes, "unsigned":$result)>];
}

def Kernel_IndexedOp : Kernel_Interface<"IndexedOpInterface"> {
  let description = "An op that says which elements of its operands make up each of its own.";
  let methods = [
    InterfaceMethod<[{
      What the element is made from. An input that serves as an index comes first. For a collective,
      the element's indices are those of its domain.
    }], "::kernelfuse::kernel::Elements", "getSources", (ins Indexing:$indexing, Element:$element)>,
    InterfaceMethod<"Computes the element from its sources. A plain view gives the first.",
                    "::mlir::Value", "buildElement",
                    (ins ElementBuilder:$builder, Element:$element, "::mlir::ValueRange":$sources),
                    "", "return sources.front();">,
    InterfaceMethod<"How much the op adds to an index expression. A shift is 1.",
                    "int64_t", "getIndexCost", (ins), "", "return 0;">,
    InterfaceMethod<"What it would mean to apply the op where its operand is stored.",
                    "::kernelfuse::kernel::Placement", "getPlacement", (ins Sizes:$sizes), "",
                    "return {};">,
    InterfaceMethod<"For an op with a placement: from where an operand's element is to where it goes.",
                    "void", "place",
                    (ins Sizes:$sizes, "unsigned":$operand, "::kernelfuse::kernel::Destination &":$to),
                    "", "llvm_unreachable(\"the op has no placement\");">,
    InterfaceMethod<"Whether its elements may be anything.", "bool", "isUnspecified", (ins), "",
                    "return false;">];
}

def Kernel_CollectiveOp : Kernel_Interface<"CollectiveOpInterface"> {
  let description = "An op whose elements cannot be computed one by one.";
  let methods = [
    InterfaceMethod<"What it runs over to make a result.", "::kernelfuse::kernel::Domain",
                    "getDomain", (ins Sizes:$sizes, "unsigned":$result)>,
    InterfaceMethod<"Does its work at one element of the domain.", "::kernelfuse::kernel::Outcome",
                    "buildCollective",
                    (ins ElementBuilder:$builder, Element:$element, "::mlir::ValueRange":$sources)>,
    InterfaceMethod<"Whether each result is a total over its axes.", "bool", "isReduction", (ins), "",
                    "return false;">,
    InterfaceMethod<"For a reduction: its totals in one thread, from the sources of each term in turn.",
                    "::kernelfuse::Values", "buildInOrder",
                    (ins ElementBuilder:$builder, "::mlir::ValueRange":$sources), "",
                    "llvm_unreachable(\"the op is no reduction\");">,
    InterfaceMethod<"What the result holds before the op's stores, if anything. It is the last source.",
                    "::mlir::Value", "getInitialValue", (ins), "", "return {};">];
}

def Kernel_DifferentiableOp : Kernel_Interface<"DifferentiableOpInterface"> {
  let description = [{
    An op on tensors that has a derivative. These methods are in lib/Dialect/Kernel/Derivatives. Each
    is called only if one of the op's results has a cotangent, or one of its operands a tangent.
  }];
  let methods = [
    InterfaceMethod<"Adds to the cotangents of what the op uses, from those of its results.", "void",
                    "pullBack", (ins "::kernelfuse::kernel::Differentiation &":$d)>,
    InterfaceMethod<"Gives its results their tangents, from those of what it uses.", "void",
                    "pushForward", (ins "::kernelfuse::kernel::Differentiation &":$d)>];
}
