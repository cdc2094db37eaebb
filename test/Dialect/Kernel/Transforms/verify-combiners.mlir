// RUN: kernel-opt %s --kernel-verify-combiners --split-input-file --verify-diagnostics

!T = tensor<?xf32>
func.func @a_step_of_a_loop(%x: !T, %decay: f32) -> !T {
  %one = arith.constant 1.0 : f32
  %rest = arith.subf %one, %decay : f32
  // expected-error @+1 {{is not associative, so regrouping it would change the result: for a = }}
  %y = kernel.scan %x axis = 0 : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.mulf %a, %decay : f32
    %1 = math.fma %b, %rest, %0 : f32
    kernel.yield %1 : f32
  }
  return %y : !T
}

// -----

!T = tensor<?xi32>
func.func private @hash(%a: i32, %b: i32) -> i32 {
  %prime = arith.constant 31 : i32
  %0 = arith.muli %a, %prime : i32
  %1 = arith.addi %0, %b : i32
  return %1 : i32
}
func.func private @total(%x: !T) -> tensor<1xi32> {
  // expected-error @+1 {{is not associative}}
  %y = kernel.reduce %x axes = [0] : (!T) -> tensor<1xi32> {
  ^bb0(%a: i32, %b: i32):
    %0 = func.call @hash(%a, %b) : (i32, i32) -> i32
    kernel.yield %0 : i32
  }
  return %y : tensor<1xi32>
}
func.func @calls_are_followed(%x: !T) -> tensor<1xi32> {
  %y = func.call @total(%x) : (!T) -> tensor<1xi32>
  return %y : tensor<1xi32>
}

// -----

func.func @several_axes(%x: tensor<?x?xf32>) -> tensor<1x1xf32> {
  // expected-error @+1 {{does not commute, as it must over several axes: for a = }}
  %y = kernel.reduce %x axes = [0, 1] : (tensor<?x?xf32>) -> tensor<1x1xf32> {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %b : f32
  }
  return %y : tensor<1x1xf32>
}

// -----

!T = tensor<?xf32>
func.func private @extern(f32, f32) -> f32
func.func @accepted(%x: !T, %t: f32) -> (!T, !T, !T, !T) {
  %promised = kernel.scan %x axis = 0 associative : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.subf %a, %b : f32
    kernel.yield %0 : f32
  }
  %unknown = kernel.scan %x axis = 0 : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %0 = func.call @extern(%a, %b) : (f32, f32) -> f32
    kernel.yield %0 : f32
  }
  // Only where no element is negative.
  %saturated = kernel.scan %x axis = 0 : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
    %1 = arith.minimumf %0, %t : f32
    kernel.yield %1 : f32
  }
  // Only as the two scalars are each other's inverse.
  %one = arith.constant 1.0 : f32
  %inverse = arith.divf %one, %t : f32
  %scaled = kernel.scan %x axis = 0 : (!T) -> !T {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
    %1 = arith.mulf %0, %t : f32
    %2 = arith.mulf %1, %inverse : f32
    kernel.yield %2 : f32
  }
  return %promised, %unknown, %saturated, %scaled : !T, !T, !T, !T
}
