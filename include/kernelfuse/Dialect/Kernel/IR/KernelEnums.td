// The named combiners, which the internal dialects use too.

#ifndef KERNEL_COMBINER
#define KERNEL_COMBINER

include "mlir/IR/EnumAttr.td"

def Kernel_Combiner : I32EnumAttr<"Combiner", "named combiner", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Mul", 1, "mul">,
    I32EnumAttrCase<"Min", 2, "min">, I32EnumAttrCase<"Max", 3, "max">,
    I32EnumAttrCase<"UMin", 4, "umin">, I32EnumAttrCase<"UMax", 5, "umax">,
    I32EnumAttrCase<"And", 6, "and">, I32EnumAttrCase<"Or", 7, "or">,
    I32EnumAttrCase<"Xor", 8, "xor">, I32EnumAttrCase<"LogAddExp", 9, "logaddexp">]> {
  let cppNamespace = "::kernelfuse::kernel";
}

#endif
