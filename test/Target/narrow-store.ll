; ptxas would convert the float's value to an integer, were its register stored as it is.
; RUN: kernel-compile %s --emit ptx | FileCheck %s

; CHECK: cvt.u16.u32 [[NARROW:%narrow[0-9]+]], %r{{[0-9]+}}; st.global.b16 [{{.*}}], [[NARROW]];
define ptx_kernel void @low_bits(ptr addrspace(1) %out, float %x) {
  %y = fmul float %x, %x
  %bits = bitcast float %y to i32
  %low = trunc i32 %bits to i16
  store i16 %low, ptr addrspace(1) %out
  ret void
}
