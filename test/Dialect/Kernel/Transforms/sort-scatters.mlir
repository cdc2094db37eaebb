// RUN: kernel-opt %s --kernel-sort-scatters | FileCheck %s

// Every column has the same indices, so one column of them is sorted, in two digits.
// CHECK-LABEL: @rows
// CHECK-COUNT-2: kernel.scan add {{.*}} exclusive : (tensor<{{[0-9]+}}x1xi32>)
// CHECK: kernel.scan add {{.*}} heads({{.*}}) : (tensor<100x8xf32>, tensor<100x1xi1>)
// CHECK: kernel.scatter %{{.*}} into(%arg1) {{.*}} unique
func.func @rows(%x: tensor<100x8xf32>, %base: tensor<200x8xf32>, %at: tensor<100x1xi32>) -> tensor<200x8xf32> {
  %wide = kernel.map %at, %x : (tensor<100x1xi32>, tensor<100x8xf32>) -> tensor<100x8xi32> {
  ^bb0(%index: i32, %unused: f32):
    kernel.yield %index : i32
  }
  %y = kernel.scatter add %x into(%base) at(%wide) axis = 0 : (tensor<100x8xf32>, tensor<200x8xf32>, tensor<100x8xi32>) -> tensor<200x8xf32>
  return %y : tensor<200x8xf32>
}
