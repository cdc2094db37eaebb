// ptxas drops the sign of a negated operand where it merges two signed extrema into one instruction.
// RUN: kernel-compile %s --entry negated --emit ptx | FileCheck %s --check-prefix=NEGATED
// RUN: kernel-compile %s --entry negated --arch sm_75 --emit ptx | FileCheck %s --check-prefix=NEGATED
// RUN: kernel-compile %s --entry plain --emit ptx | FileCheck %s --check-prefix=PLAIN

!T = tensor<1xi32>

// NEGATED-NOT: max.s32
// NEGATED: max.u32
// NEGATED: max.{{[su]}}32
func.func @negated(%a: !T, %b: !T, %c: !T) -> !T {
  %zero = arith.constant dense<0> : !T
  %minus = arith.subi %zero, %b : !T
  %inner = arith.maxsi %a, %minus : !T
  %outer = arith.maxsi %inner, %c : !T
  return %outer : !T
}

// PLAIN-COUNT-2: max.s32
func.func @plain(%a: !T, %b: !T, %c: !T) -> !T {
  %inner = arith.maxsi %a, %b : !T
  %outer = arith.maxsi %inner, %c : !T
  return %outer : !T
}
