// The enums of the plan dialect.

include "mlir/IR/EnumAttr.td"

def Plan_ScheduleKind : I32EnumAttr<"ScheduleKind", "schedule", [
    I32EnumAttrCase<"Pointwise", 0, "pointwise">, I32EnumAttrCase<"Row", 1, "row">,
    I32EnumAttrCase<"Walk", 2, "walk">, I32EnumAttrCase<"LookBack", 3, "look_back">]> {
  let cppNamespace = "::kernelfuse::plan";
}
