// RUN: kernel-opt %s --kernel-verify-links --split-input-file --verify-diagnostics=only-expected

func.func private @never_called(f32) -> f32

func.func @libdevice_and_unused_declarations_pass(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.erf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func private @_Z4takeff(f32, f32) -> f32
func.func private @missing(f32) -> f32

func.func @every_missing_function_is_named(%x: tensor<4xf32>) -> tensor<4xf32> {
  %s = kernel.scan %x axis = 0 : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{call to undefined function 'take(float, float)' (_Z4takeff)}}
    %0 = func.call @_Z4takeff(%a, %b) : (f32, f32) -> f32
    // expected-error @+1 {{call to undefined function 'missing'}}
    %1 = func.call @missing(%0) : (f32) -> f32
    kernel.yield %1 : f32
  }
  return %s : tensor<4xf32>
}

// -----

llvm.mlir.global external @table() {addr_space = 1 : i32} : i32

llvm.func @reads_a_variable(%out: !llvm.ptr<1>) attributes {nvvm.kernel} {
  // expected-error @+1 {{use of undefined variable 'table'}}
  %0 = llvm.mlir.addressof @table : !llvm.ptr<1>
  %1 = llvm.load %0 : !llvm.ptr<1> -> i32
  llvm.store %1, %out : i32, !llvm.ptr<1>
  llvm.return
}
