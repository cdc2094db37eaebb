// RUN: kernel-opt %s --kernel-call-vector-math=isa=avx2 | FileCheck %s
// RUN: not kernel-opt %s --kernel-call-vector-math=isa=neon 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: there is no instruction set 'neon'; use sse2, avx2 or avx512

// CHECK-LABEL: @wide_vectors_take_a_call_for_each_register
// CHECK-COUNT-2: llvm.call @Sleef_logd4_u10avx2
// CHECK-NOT: math.log
func.func @wide_vectors_take_a_call_for_each_register(%x: vector<8xf64>) -> vector<8xf64> {
  %y = math.log %x : vector<8xf64>
  return %y : vector<8xf64>
}

// CHECK-LABEL: @a_scalar_takes_the_same_call
// CHECK: vector.broadcast {{.*}} to vector<8xf32>
// CHECK-NEXT: llvm.call @Sleef_tanhf8_u10avx2
func.func @a_scalar_takes_the_same_call(%x: f32) -> f32 {
  %y = math.tanh %x : f32
  return %y : f32
}

// CHECK-LABEL: @halves_are_widened_and_may_be_approximate
// CHECK: arith.extf
// CHECK-NEXT: llvm.call @Sleef_tanhf8_u35avx2
// CHECK-NEXT: arith.truncf
func.func @halves_are_widened_and_may_be_approximate(%x: vector<8xf16>) -> vector<8xf16> {
  %y = math.tanh %x fastmath<afn> : vector<8xf16>
  return %y : vector<8xf16>
}
