// What a front end might hand over.
func.func @peaks(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tosa.abs %x : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
