// RUN: kernel-opt %s | kernel-opt | FileCheck %s
// RUN: kernel-opt %s --mlir-print-op-generic | kernel-opt | FileCheck %s
// RUN: kernel-opt %s --emit-bytecode | kernel-opt | FileCheck %s

// CHECK-LABEL: @map
// CHECK: kernel.map %arg0, %arg1 : (tensor<?xf32>, f32) -> (tensor<?xf32>, tensor<?xf32>) {
// CHECK: kernel.yield %{{.*}}, %{{.*}} : f32, f32
func.func @map(%x: tensor<?xf32>, %k: f32) -> (tensor<?xf32>, tensor<?xf32>) {
  %a, %b = kernel.map %x, %k : (tensor<?xf32>, f32) -> (tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%v: f32, %s: f32):
    %0 = arith.mulf %s, %v : f32
    kernel.yield %0, %s : f32, f32
  }
  return %a, %b : tensor<?xf32>, tensor<?xf32>
}

// CHECK-LABEL: @scan_with_every_option
// CHECK: kernel.scan add %arg0 axis = 1 exclusive reverse init(%arg1) heads(%arg2) : (tensor<?x?xf32>, f32, tensor<?x?xi1>) -> tensor<?x?xf32>
func.func @scan_with_every_option(%m: tensor<?x?xf32>, %first: f32, %flags: tensor<?x?xi1>) -> tensor<?x?xf32> {
  %t = kernel.scan add %m axis = 1 exclusive reverse init(%first) heads(%flags)
      : (tensor<?x?xf32>, f32, tensor<?x?xi1>) -> tensor<?x?xf32>
  return %t : tensor<?x?xf32>
}

// CHECK-LABEL: @scan_with_body
// CHECK: kernel.scan %arg0, %arg1 axis = 0 : (tensor<4xi8>, f64) -> (tensor<4xi8>, tensor<4xf64>) {
// CHECK-NEXT: ^bb0(%[[A:.*]]: i8, %{{.*}}: f64, %{{.*}}: i8, %[[B:.*]]: f64):
// CHECK-NEXT: kernel.yield %[[A]], %[[B]]
func.func @scan_with_body(%x: tensor<4xi8>, %y: f64) -> tensor<4xi8> {
  %s:2 = kernel.scan %x, %y axis = 0 : (tensor<4xi8>, f64) -> (tensor<4xi8>, tensor<4xf64>) {
  ^bb0(%a0: i8, %b0: f64, %a1: i8, %b1: f64):
    kernel.yield %a0, %b1 : i8, f64
  }
  return %s#0 : tensor<4xi8>
}

// CHECK-LABEL: @reduce_iota_compact
// CHECK: kernel.reduce logaddexp %arg0 axes = [0, 1] init(%arg2) : (tensor<?x3xbf16>, bf16) -> tensor<1x1xbf16>
// CHECK: kernel.iota %arg0 axis = 1 : (tensor<?x3xbf16>) -> tensor<?x3xi16>
// CHECK: kernel.compact %arg0 mask(%arg1) fill(%arg2) : (tensor<?x3xbf16>, tensor<?xi1>, bf16) -> (tensor<?x3xbf16>, tensor<i64>)
func.func @reduce_iota_compact(%m: tensor<?x3xbf16>, %keep: tensor<?xi1>, %k: bf16) {
  %r = kernel.reduce logaddexp %m axes = [0, 1] init(%k) : (tensor<?x3xbf16>, bf16) -> tensor<1x1xbf16>
  %i = kernel.iota %m axis = 1 : (tensor<?x3xbf16>) -> tensor<?x3xi16>
  %c, %n = kernel.compact %m mask(%keep) fill(%k)
      : (tensor<?x3xbf16>, tensor<?xi1>, bf16) -> (tensor<?x3xbf16>, tensor<i64>)
  return
}

// CHECK-LABEL: @gather_scatter
// CHECK: kernel.gather %arg0 at(%arg1) axis = 0 fill(%arg2) : (tensor<?x3xf16>, tensor<?x1xi8>, f16) -> tensor<?x3xf16>
// CHECK: kernel.scatter max %arg2 into(%arg0) at(%arg1) axis = 1 : (f16, tensor<?x3xf16>, tensor<?x1xi8>) -> tensor<?x3xf16>
func.func @gather_scatter(%m: tensor<?x3xf16>, %i: tensor<?x1xi8>, %k: f16) {
  %g = kernel.gather %m at(%i) axis = 0 fill(%k) : (tensor<?x3xf16>, tensor<?x1xi8>, f16) -> tensor<?x3xf16>
  %s = kernel.scatter max %k into(%m) at(%i) axis = 1 : (f16, tensor<?x3xf16>, tensor<?x1xi8>) -> tensor<?x3xf16>
  return
}
