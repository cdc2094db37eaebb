// RUN: kernel-opt %s --kernel-fuse-ops --split-input-file --verify-diagnostics

func.func @cast_to_another_size(%x: tensor<4xf32>) -> tensor<5xf32> {
  %d = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  // expected-error @+1 {{dimension 0 has size 4, but its type says 5}}
  %y = tensor.cast %d : tensor<?xf32> to tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

func.func @shape_from_a_float(%k: f32) -> tensor<?xf32> {
  %i = arith.fptosi %k : f32 to i64
  // expected-error @+1 {{a shape depends on this value}}
  %n = arith.index_cast %i : i64 to index
  %y = tensor.splat %k[%n] : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @empty_reduction_with_a_body(%x: tensor<0xf32>) -> tensor<1xf32> {
  // expected-error @+1 {{a reduction with a body has no elements here; give it init(...)}}
  %r = kernel.reduce %x axes = [0] : (tensor<0xf32>) -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %b : f32
  }
  return %r : tensor<1xf32>
}

// -----

// expected-error @+1 {{past the limit of 2^48 elements}}
func.func @too_many_elements(%x: tensor<16777216x16777217xi8>) {
  return
}
