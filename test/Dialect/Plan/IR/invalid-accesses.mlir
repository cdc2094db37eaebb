// RUN: kernel-opt %s --split-input-file --verify-diagnostics

#tile = #plan.tile<threads = 32, run = 4, lanes = 32, stripes = 1, warps = 1, vector>
func.func @vector_of_any_stride(%n: i64) {
  plan.fused[%n] axes [0] schedule <pointwise, #tile, prefetch = 0, residents = 0> {
    // expected-error @+1 {{which its strides or its region's tile do not allow}}
    %x = plan.load %n[%n] as <vector, 4> : i32
  }
  return
}

// -----

#tile = #plan.tile<threads = 32, run = 4, lanes = 32, stripes = 1, warps = 1, vector>
func.func @shifted_store(%n: i64, %x: i32) {
  %one = arith.constant 1 : i64
  plan.fused[%n] axes [0] schedule <pointwise, #tile, prefetch = 0, residents = 0> {
    // expected-error @+1 {{which its strides or its region's tile do not allow}}
    plan.store %x, %n[%one] as <shifted, 4, shift 1> : i32
  }
  return
}

// -----

func.func @bound_from_elsewhere(%n: i64, %condition: i1) {
  plan.fused[%n] axes [0] {
    // expected-error @+1 {{needs bounds that are results of plan.within}}
    %x = plan.load %n[%n] if %condition : i32
  }
  return
}

// -----

func.func @serial_after_its_axis(%n: i64) {
  // expected-error @+1 {{needs its parts and then its serial dimensions to come before its axes}}
  plan.fused[%n, %n] axes [0] serial [1] {
    %x = plan.load %n[%n, %n] : i32
  }
  return
}

// -----

func.func private @add(i32, i32) -> i32
func.func @fold_with_no_loop(%n: i64, %x: i32) {
  plan.fused[%n] axes [0] {
    // expected-error @+1 {{needs a region with serial dimensions}}
    %total = plan.fold @add(%x) identity(%x) : (i32, i32) -> i32
  }
  return
}
