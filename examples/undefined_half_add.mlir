// This does not compile: nothing defines operator+ on halves, and the error names it.
func.func private @_ZplRK6__halfS1_(f16, f16) -> f16

func.func @add_half(%x: tensor<?xf16>, %y: tensor<?xf16>) -> tensor<?xf16> {
  %sum = kernel.map %x, %y : (tensor<?xf16>, tensor<?xf16>) -> tensor<?xf16> {
  ^bb0(%a: f16, %b: f16):
    %0 = func.call @_ZplRK6__halfS1_(%a, %b) : (f16, f16) -> f16
    kernel.yield %0 : f16
  }
  return %sum : tensor<?xf16>
}
