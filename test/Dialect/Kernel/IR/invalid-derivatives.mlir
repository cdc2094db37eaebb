// RUN: kernel-opt %s --split-input-file --kernel-differentiate --verify-diagnostics

!T = tensor<4xf32>
func.func @a_seed_for_each_yield(%x: !T) -> !T {
  // expected-error @+1 {{yield one for each seed}}
  %dx = kernel.vjp %x by(%x, %x) : (!T, !T, !T) -> !T {
  ^bb0(%own: !T):
    kernel.yield %own : !T
  }
  return %dx : !T
}

// -----

!T = tensor<4xf32>
func.func @a_seed_for_each_input(%x: !T, %dx: tensor<4xf64>) -> !T {
  // expected-error @+1 {{give one for each input}}
  %dy = kernel.jvp %x by(%dx) : (!T, tensor<4xf64>) -> !T {
  ^bb0(%own: !T):
    kernel.yield %own : !T
  }
  return %dy : !T
}

// -----

!T = tensor<4xf32>
func.func @the_body_takes_the_inputs(%x: !T) -> !T {
  // expected-error @+1 {{take each input}}
  %dy = kernel.jvp %x by(%x) : (!T, !T) -> !T {
    kernel.yield %x : !T
  }
  return %dy : !T
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }
// expected-error @+1 {{the derivative of 'f' needs the name 'f_vjp'; rename this}}
func.func private @f_vjp(%x: f32) -> f32 { return %x : f32 }
