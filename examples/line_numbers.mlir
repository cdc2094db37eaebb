// For each byte of a text, the number of newlines up to and including it.
func.func @line_numbers(%text: tensor<?xi8>) -> tensor<?xi32> {
  %ends = kernel.map %text : (tensor<?xi8>) -> tensor<?xi32> {
  ^bb0(%byte: i8):
    %newline = arith.constant 10 : i8
    %isEnd = arith.cmpi eq, %byte, %newline : i8
    %wide = arith.extui %isEnd : i1 to i32
    kernel.yield %wide : i32
  }
  %lines = kernel.scan add %ends axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  return %lines : tensor<?xi32>
}
