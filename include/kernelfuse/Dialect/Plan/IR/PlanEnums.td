// The enums of the plan dialect.

include "mlir/IR/EnumAttr.td"

def Plan_ScheduleKind : I32EnumAttr<"ScheduleKind", "schedule", [
    I32EnumAttrCase<"Pointwise", 0, "pointwise">, I32EnumAttrCase<"Row", 1, "row">,
    I32EnumAttrCase<"Walk", 2, "walk">, I32EnumAttrCase<"LookBack", 3, "look_back">,
    I32EnumAttrCase<"Loop", 4, "loop">]> {
  let cppNamespace = "::kernelfuse::plan";
}

def Plan_AccessMode : I32EnumAttr<"AccessMode", "mode of access", [
    I32EnumAttrCase<"Vector", 0, "vector">, I32EnumAttrCase<"Shifted", 1, "shifted">,
    I32EnumAttrCase<"Peeled", 2, "peeled">, I32EnumAttrCase<"Staged", 3, "staged">,
    I32EnumAttrCase<"Transposed", 4, "transposed">, I32EnumAttrCase<"Single", 5, "single">,
    I32EnumAttrCase<"Covered", 6, "covered">]> {
  let cppNamespace = "::kernelfuse::plan";
}
