// After each byte, the depth of ([{ outside "strings", in which a backslash escapes the next byte.
// The states are 0 outside, 1 in a string and 2 after a backslash. A byte is a map of states, with
// two bits for each, and the first scan composes those maps.
!Bytes = tensor<?xi8>
!T = tensor<?xi32>
func.func private @is(%byte: i8, %a: i8, %b: i8, %c: i8) -> i32 {
  %0 = arith.cmpi eq, %byte, %a : i8
  %1 = arith.cmpi eq, %byte, %b : i8
  %2 = arith.cmpi eq, %byte, %c : i8
  %3 = arith.ori %0, %1 : i1
  %4 = arith.ori %2, %3 : i1
  %5 = arith.extui %4 : i1 to i32
  return %5 : i32
}
// Where f and then g take the state whose bits are at %at, in those same bits.
func.func private @follow(%f: i32, %g: i32, %at: i32) -> i32 {
  %three = arith.constant 3 : i32
  %0 = arith.shrui %f, %at : i32
  %1 = arith.andi %0, %three : i32
  %2 = arith.addi %1, %1 : i32
  %3 = arith.shrui %g, %2 : i32
  %4 = arith.andi %3, %three : i32
  %5 = arith.shli %4, %at : i32
  return %5 : i32
}
func.func @bracket_depth(%text: !Bytes) -> !T {
  %c0 = arith.constant 0 : i32
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %c4 = arith.constant 4 : i32
  %moves = kernel.map %text : (!Bytes) -> !T {
  ^bb0(%byte: i8):
    %quote = arith.constant 34 : i8
    %backslash = arith.constant 92 : i8
    %onQuote = arith.constant 17 : i32      // 1, 0, 1
    %onBackslash = arith.constant 24 : i32  // 0, 2, 1
    %onOther = arith.constant 20 : i32      // 0, 1, 1
    %0 = arith.cmpi eq, %byte, %quote : i8
    %1 = arith.cmpi eq, %byte, %backslash : i8
    %2 = arith.select %1, %onBackslash, %onOther : i32
    %3 = arith.select %0, %onQuote, %2 : i32
    kernel.yield %3 : i32
  }
  %states = kernel.scan %moves axis = 0 : (!T) -> !T {
  ^bb0(%f: i32, %g: i32):
    %0 = func.call @follow(%f, %g, %c0) : (i32, i32, i32) -> i32
    %1 = func.call @follow(%f, %g, %c2) : (i32, i32, i32) -> i32
    %2 = func.call @follow(%f, %g, %c4) : (i32, i32, i32) -> i32
    %3 = arith.ori %0, %1 : i32
    %4 = arith.ori %3, %2 : i32
    kernel.yield %4 : i32
  }
  %steps = kernel.map %text, %states : (!Bytes, !T) -> !T {
  ^bb0(%byte: i8, %map: i32):
    %o0 = arith.constant 40 : i8
    %o1 = arith.constant 91 : i8
    %o2 = arith.constant 123 : i8
    %e0 = arith.constant 41 : i8
    %e1 = arith.constant 93 : i8
    %e2 = arith.constant 125 : i8
    %opens = func.call @is(%byte, %o0, %o1, %o2) : (i8, i8, i8, i8) -> i32
    %closes = func.call @is(%byte, %e0, %e1, %e2) : (i8, i8, i8, i8) -> i32
    %step = arith.subi %opens, %closes : i32
    %state = arith.andi %map, %c3 : i32
    %outside = arith.cmpi eq, %state, %c0 : i32
    %0 = arith.select %outside, %step, %c0 : i32
    kernel.yield %0 : i32
  }
  %depth = kernel.scan add %steps axis = 0 : (!T) -> !T
  return %depth : !T
}
