// RUN: kernel-opt %s --kernel-normalize-program | FileCheck %s --implicit-check-not=@twice

func.func private @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @call_on_tensors_becomes_a_map
// CHECK-NEXT: kernel.map %arg0, %arg0
// CHECK: arith.addf {{.*}} : f32
func.func @call_on_tensors_becomes_a_map(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = call @twice(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @splats_take_no_memory_and_scalars_return_as_tensors
// CHECK-SAME: -> (tensor<9xi8>, tensor<f32>)
// CHECK-NEXT: %[[SEVEN:.*]] = arith.constant 7 : i8
// CHECK-NEXT: tensor.splat %[[SEVEN]] : tensor<9xi8>
// CHECK-NEXT: tensor.splat %arg0 : tensor<f32>
func.func @splats_take_no_memory_and_scalars_return_as_tensors(%k: f32) -> (tensor<9xi8>, f32) {
  %c = arith.constant dense<7> : tensor<9xi8>
  return %c, %k : tensor<9xi8>, f32
}
