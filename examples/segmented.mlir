// A sum that starts afresh at each flag.
func.func @segmented(%x: tensor<?xf32>, %flags: tensor<?xi1>) -> tensor<?xf32> {
  %s = kernel.scan add %x axis = 0 heads(%flags) : (tensor<?xf32>, tensor<?xi1>) -> tensor<?xf32>
  return %s : tensor<?xf32>
}
