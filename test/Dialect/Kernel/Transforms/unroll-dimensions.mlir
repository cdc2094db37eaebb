// RUN: kernel-opt %s --kernel-unroll-dimensions --canonicalize | FileCheck %s

// CHECK-LABEL: @small
// CHECK-COUNT-3: kernel.scan {{.*}} -> tensor<?x1xi32>
// CHECK-NOT: kernel.{{scan|reduce}}
// CHECK: return
func.func @small(%x: tensor<?x3xi32>) -> tensor<?x1xi32> {
  %s = kernel.scan max %x axis = 0 : (tensor<?x3xi32>) -> tensor<?x3xi32>
  %y = kernel.reduce add %s axes = [1] : (tensor<?x3xi32>) -> tensor<?x1xi32>
  return %y : tensor<?x1xi32>
}

// CHECK-LABEL: @large
// CHECK: kernel.scan {{.*}} -> tensor<?x33xi32>
// CHECK: kernel.reduce
func.func @large(%x: tensor<?x33xi32>) -> tensor<?x1xi32> {
  %s = kernel.scan max %x axis = 0 : (tensor<?x33xi32>) -> tensor<?x33xi32>
  %y = kernel.reduce add %s axes = [1] : (tensor<?x33xi32>) -> tensor<?x1xi32>
  return %y : tensor<?x1xi32>
}

// CHECK-LABEL: @empty
// CHECK: return
func.func @empty(%x: tensor<0x3xi32>) -> tensor<0x1xi32> {
  %s = kernel.scan max %x axis = 0 : (tensor<0x3xi32>) -> tensor<0x3xi32>
  %y = kernel.reduce add %s axes = [1] : (tensor<0x3xi32>) -> tensor<0x1xi32>
  return %y : tensor<0x1xi32>
}
