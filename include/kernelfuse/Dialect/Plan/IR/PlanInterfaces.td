// The interfaces of the plan dialect.

include "mlir/IR/OpBase.td"

def Plan_Collective : OpInterface<"CollectiveOpInterface"> {
  let description = "A scan or reduction: an op at which the threads of a line synchronize.";
  let cppNamespace = "::kernelfuse::plan";
  let methods = [
    InterfaceMethod<"", "::mlir::FlatSymbolRefAttr", "getCombinerAttr">,
    InterfaceMethod<"", "void", "setCombinerAttr", (ins "::mlir::FlatSymbolRefAttr":$combiner)>,
    InterfaceMethod<"What comes before a line's first element, if anything does.",
                    "::mlir::ValueRange", "getFirst", (ins),
                    "return $_op->getOperands().drop_front($_op.getInputs().size());">];
}
