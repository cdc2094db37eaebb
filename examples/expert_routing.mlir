// Expert routing. Each token gets the next slot of its expert, or -1 once that is full. Its row goes
// to that slot, and the experts' rows come back to their tokens. What has no place is 0.
!Tokens = tensor<?x1xi32>
!Table = tensor<?x?xi32>
!Rows = tensor<?x?xbf16>
func.func @expert_routing(%expert: !Tokens, %rows: !Rows, %outputs: !Rows, %experts: index, %capacity: index)
    -> (!Tokens, !Rows, !Rows) {
  %nowhere = arith.constant -1 : i32
  %columns = tensor.empty(%experts) : tensor<?xi32>
  %number = kernel.iota %columns axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
  %chosen = kernel.map %expert, %number : (!Tokens, tensor<?xi32>) -> !Table {
  ^bb0(%own: i32, %e: i32):
    %0 = arith.cmpi eq, %own, %e : i32
    %1 = arith.extui %0 : i1 to i32
    kernel.yield %1 : i32
  }
  %earlier = kernel.scan add %chosen axis = 0 exclusive : (!Table) -> !Table
  %rank = kernel.gather %earlier at(%expert) axis = 1 : (!Table, !Tokens) -> !Tokens
  %room = arith.index_cast %capacity : index to i32
  %slot, %place = kernel.map %expert, %rank : (!Tokens, !Tokens) -> (!Tokens, !Tokens) {
  ^bb0(%e: i32, %r: i32):
    %fits = arith.cmpi slt, %r, %room : i32
    %first = arith.muli %e, %room : i32
    %at = arith.addi %first, %r : i32
    %0 = arith.select %fits, %r, %nowhere : i32
    %1 = arith.select %fits, %at, %nowhere : i32
    kernel.yield %0, %1 : i32, i32
  }

  // Scattering the tokens' numbers, and then gathering by them, writes each row once.
  %places = arith.muli %experts, %capacity : index
  %vacant = tensor.splat %nowhere[%places] : !Tokens
  %token = kernel.iota %expert axis = 0 : (!Tokens) -> !Tokens
  %holder = kernel.scatter %token into(%vacant) at(%place) axis = 0 unique : (!Tokens, !Tokens, !Tokens) -> !Tokens
  %there = kernel.gather %rows at(%holder) axis = 0 : (!Rows, !Tokens) -> !Rows
  %back = kernel.gather %outputs at(%place) axis = 0 : (!Rows, !Tokens) -> !Rows
  return %slot, %there, %back : !Tokens, !Rows, !Rows
}
