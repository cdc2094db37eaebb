// RUN: kernel-opt %s --kernel-verify-budget="param-budget=24" --split-input-file --verify-diagnostics

// Padding after the last parameter does not count.
func.func @fits(%a: i64, %b: i64, %c: i32, %d: i8) attributes {plan.kernel} {
  return
}

func.func @no_kernel(%a: i64, %b: i64, %c: i64, %d: i64) {
  return
}

// -----

// expected-error @+1 {{kernel 'padded' needs 25 bytes of parameters, and the budget allows 24}}
func.func @padded(%a: i8, %b: i64, %c: i64, %d: i8) attributes {plan.kernel} {
  return
}

// -----

// expected-error @+1 {{kernel 'by_value' needs 40 bytes}}
llvm.func @by_value(%a: i8, %b: !llvm.ptr {llvm.byval = !llvm.array<2 x struct<(i8, i64)>>}) attributes {nvvm.kernel} {
  llvm.return
}

// -----

plan.program @region : (tensor<?xi8>) -> tensor<?xi8> aliases [-1] {
  %one = arith.constant 1 : i64
  %n = plan.size 0[0]
  %from = plan.address 0
  %to = plan.address 1
  %stride = plan.stride 0[0]
  // expected-error @+1 {{this region needs 32 bytes of parameters, and the budget allows 24}}
  plan.fused [%n] axes [0] {
    %x = plan.load %from[%stride] : i8
    plan.store %x, %to[%one] : i8
  }
}
