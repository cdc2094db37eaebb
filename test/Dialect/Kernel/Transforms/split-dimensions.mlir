// RUN: kernel-opt %s --kernel-split-dimensions | FileCheck %s

// CHECK-LABEL: @a_reduction_takes_the_split_axes
// CHECK: kernel.reduce add %arg0 axes = [0, 1] : (tensor<2x3x8xf32>) -> tensor<1x1x8xf32>
func.func @a_reduction_takes_the_split_axes(%x: tensor<2x3x8xf32>) -> tensor<1x8xf32> {
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x8xf32> into tensor<6x8xf32>
  %1 = kernel.reduce add %0 axes = [0] : (tensor<6x8xf32>) -> tensor<1x8xf32>
  return %1 : tensor<1x8xf32>
}

// CHECK-LABEL: @a_scan_keeps_its_axis_whole
// CHECK: kernel.scan add {{.*}} axis = 0 : (tensor<6x8xf32>)
// CHECK: kernel.scan add {{.*}} axis = 2 : (tensor<2x3x8xf32>)
func.func @a_scan_keeps_its_axis_whole(%x: tensor<6x8xf32>) -> tensor<2x3x8xf32> {
  %0 = kernel.scan add %x axis = 0 : (tensor<6x8xf32>) -> tensor<6x8xf32>
  %1 = kernel.scan add %0 axis = 1 : (tensor<6x8xf32>) -> tensor<6x8xf32>
  %2 = tensor.expand_shape %1 [[0, 1], [2]] output_shape [2, 3, 8] : tensor<6x8xf32> into tensor<2x3x8xf32>
  return %2 : tensor<2x3x8xf32>
}

// CHECK-LABEL: @known_and_unknown_factors
// CHECK: %[[ONCE:.*]] = kernel.map %arg0
// CHECK: kernel.map %[[ONCE]] : (tensor<2x?x8xf32>)
func.func @known_and_unknown_factors(%x: tensor<2x?x8xf32>) -> tensor<?x8xf32> {
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x?x8xf32> into tensor<?x8xf32>
  %1 = math.exp %0 : tensor<?x8xf32>
  %2 = math.sin %1 : tensor<?x8xf32>
  return %2 : tensor<?x8xf32>
}
