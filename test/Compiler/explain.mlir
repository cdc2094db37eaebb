// RUN: kernel-compile %s --explain | FileCheck %s

// CHECK: 'summed_area' runs in 2 dispatch(es)
func.func @summed_area(%x: tensor<64x128xi8>) -> tensor<64x128xi32> {
  // CHECK: dispatch 0 fuses {{.*}}explain.mlir:[[#@LINE+2]]-[[#@LINE+3]]
  // CHECK-NEXT: variant {{.*}}: row over [64, 128], packed, {{.*}}; 8192 bytes read and 32768 written; 24 parameter bytes
  %w = arith.extui %x : tensor<64x128xi8> to tensor<64x128xi32>
  %s = kernel.scan add %w axis = 1 : (tensor<64x128xi32>) -> tensor<64x128xi32>
  // CHECK: dispatch 1 fuses {{.*}}explain.mlir:[[#@LINE+3]]
  // CHECK-NEXT: not fused with an earlier dispatch: it works along another axis
  // CHECK-NEXT: 32768 bytes read and 32768 written
  %t = kernel.scan add %s axis = 0 : (tensor<64x128xi32>) -> tensor<64x128xi32>
  return %t : tensor<64x128xi32>
}

// RUN: kernel-run %s --device sim --input 64x128xi8=1 --output %t.npy --explain | FileCheck %s --check-prefix=CALL
// CALL: These operands take 2 launch(es).
// CALL-NEXT: dispatch 0 fuses
// CALL-NEXT: row over [64, 128], packed, {{.*}}; 8192 bytes read and 32768 written
// CALL-NEXT: stores 32768 bytes for {{.*}}, as it works along another axis
// CALL-NEXT: dispatch 1 fuses
// CALL-NEXT: 32768 bytes read and 32768 written; {{[0-9]+}} parameter bytes
// CALL-NOT: {{.}}
