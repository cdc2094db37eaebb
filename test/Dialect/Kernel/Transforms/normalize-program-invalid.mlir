// RUN: kernel-opt %s --kernel-normalize-program --split-input-file --verify-diagnostics

func.func @matmul(%m: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{'linalg.matmul' op is not in the language; run --kernel-import-ops first}}
  %p = linalg.matmul ins(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %p : tensor<4x4xf32>
}

// -----

// expected-error @+1 {{'tensor<*xf32>' is not supported; use a ranked tensor}}
func.func @unranked(%x: tensor<*xf32>) {
  return
}

// -----

// expected-error @+1 {{has rank 9, and the limit is 8}}
func.func @rank(%x: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error @+1 {{a program cannot take or return 'memref<4xf32>'}}
func.func @memref(%x: memref<4xf32>) {
  return
}

// -----

// expected-error @+1 {{argument 0 has kernel.alias = 1 : i64; it must number a tensor result}}
func.func @alias_of_no_result(%x: tensor<4xf32> {kernel.alias = 1}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{argument 0 has kernel.alias = 0}}
func.func @alias_of_another_type(%x: tensor<4xf32> {kernel.alias = 0}, %y: tensor<4xi32>) -> tensor<4xi32> {
  return %y : tensor<4xi32>
}

// -----

// expected-error @+1 {{argument 1 has kernel.alias = 0}}
func.func @alias_twice(%x: tensor<4xf32> {kernel.alias = 0}, %y: tensor<4xf32> {kernel.alias = 0}) -> tensor<4xf32> {
  return %y : tensor<4xf32>
}

// -----

func.func @dynamic_dim(%x: tensor<?xf32>, %d: index) -> index {
  // expected-error @+1 {{needs a constant index below the tensor's rank}}
  %n = tensor.dim %x, %d : tensor<?xf32>
  return %n : index
}

// -----

func.func @sparse() -> tensor<4xf32> {
  // expected-error @+1 {{write it as dense<...>}}
  %c = arith.constant sparse<[[1]], [2.0]> : tensor<4xf32>
  return %c : tensor<4xf32>
}

// -----

func.func @recursion(%x: f32) -> f32 {
  // expected-error @+1 {{'recursion' calls itself}}
  %y = call @recursion(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-error @+1 {{a function must be one block}}
func.func @branch() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @+1 {{extern 'outside' must take scalars}}
func.func private @outside(tensor<4xf32>) -> f32
func.func @extern_on_tensors(%x: tensor<4xf32>) -> f32 {
  %y = call @outside(%x) : (tensor<4xf32>) -> f32
  return %y : f32
}

// -----

func.func private @fills(%v: f32) -> f32 {
  %t = tensor.splat %v : tensor<4xf32>
  return %v : f32
}
func.func @body_calls_tensor_code(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = kernel.map %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%v: f32):
    // expected-error @+1 {{'fills' works on tensors, so a body cannot call it}}
    %0 = func.call @fills(%v) : (f32) -> f32
    kernel.yield %0 : f32
  }
  return %y : tensor<4xf32>
}
