// RUN: kernel-opt %s --kernel-outline-programs 2>&1 | FileCheck %s

// A function that the host defines may have effects, and no library of ours has it.
// CHECK: remark: 'linalg.map' stays out of the programs: it calls 'log_value', which is defined outside
// CHECK-NOT: kernel.program
func.func private @log_value(f32) -> f32
func.func @logged(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.map ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) (%v: f32, %out: f32) {
    %0 = func.call @log_value(%v) : (f32) -> f32
    linalg.yield %0 : f32
  }
  return %y : tensor<8xf32>
}
