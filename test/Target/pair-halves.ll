; RUN: kernel-compile %s --emit llvm | FileCheck %s

target triple = "nvptx64-nvidia-cuda"

; CHECK-LABEL: @top_of_a_word
; CHECK: and i32 %word, -65536
; CHECK-NOT: fpext
define ptx_kernel void @top_of_a_word(i32 %word, ptr %to) {
  %top = lshr i32 %word, 16
  %bits = trunc i32 %top to i16
  %half = bitcast i16 %bits to bfloat
  %wide = fpext bfloat %half to float
  store float %wide, ptr %to
  ret void
}

; CHECK-LABEL: @a_byte_of_each_of_two_words
; CHECK: fpext bfloat
define ptx_kernel void @a_byte_of_each_of_two_words(<2 x i32> %words, ptr %to) {
  %bytes = trunc <2 x i32> %words to <2 x i8>
  %half = bitcast <2 x i8> %bytes to bfloat
  %wide = fpext bfloat %half to float
  store float %wide, ptr %to
  ret void
}
