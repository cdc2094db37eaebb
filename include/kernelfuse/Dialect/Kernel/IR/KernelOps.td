// The kernel dialect: what users write.

include "kernelfuse/Dialect/Kernel/IR/KernelEnums.td"
include "kernelfuse/Dialect/Kernel/IR/KernelInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::kernelfuse::kernel";
  let summary = "Elementwise ops, scans and reductions over tensors";
  let description = [{
    Ops say what is computed and leave the order of evaluation open, so that any of them can be
    fused and run in parallel. Shapes align from the right: a scalar, a missing dimension or a
    static 1 broadcasts, and a dynamic dimension never does.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def Kernel_Element : AnyTypeOf<[I1, I8, I16, I32, I64, Index, F16, BF16, F32, F64],
                               "i1, i8, i16, i32, i64, index, f16, bf16, f32 or f64">;
defvar Signless = !strconcat(Kernel_Element.summary, " (integers are signless, so write ui8 as i8)");
def Kernel_Tensor : RankedTensorOf<[Kernel_Element]> {
  let summary = !strconcat("ranked tensor of ", Signless);
}
def Kernel_Operand : AnyTypeOf<[Kernel_Tensor, Kernel_Element], !strconcat("tensor or scalar of ", Signless)>;

// A keyword by which the user vouches for a fact. Bytecode has it from version `since`.
class Kernel_Promise<int since> : DefaultValuedProp<UnitProp, "false"> {
  let readFromMlirBytecode = "if (::mlir::failed(readPromise($_reader, " # since # [{, $_storage)))
    return ::mlir::failure();
  }];
}

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits # [Pure]>;

// `methods` are those of an indexed op that it does not leave to their defaults.
class Kernel_TensorOp<string mnemonic, list<string> methods = [], list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [DeclareOpInterfaceMethods<Kernel_SizedOp>,
                                    DeclareOpInterfaceMethods<Kernel_IndexedOp, methods>]>;
defvar Differentiable = DeclareOpInterfaceMethods<Kernel_DifferentiableOp>;
defvar Collective = [DeclareOpInterfaceMethods<Kernel_CollectiveOp>, Differentiable,
                     AttrSizedOperandSegments];

def Kernel_MapOp : Kernel_TensorOp<"map", [], [Differentiable]> {
  let summary = "Computes each element of its results from the same element of its operands";
  let description = [{
    ```mlir
    func.func @scale(%x: tensor<?xf32>, %k: f32) -> tensor<?xf32> {
      %y = kernel.map %x, %k : (tensor<?xf32>, f32) -> tensor<?xf32> {
      ^bb0(%v: f32, %s: f32):
        %0 = arith.mulf %v, %s : f32
        kernel.yield %0 : f32
      }
      return %y : tensor<?xf32>
    }
    ```

    Constraints:
    - The operands broadcast to one shape, which every result has.
    - The body takes one element of each operand, and yields one of each result.
    - The body holds scalar `arith` and `math` ops, `scf.if` and `func.call`. It may use scalars
      defined outside it. It is pure, and may run any number of times.
  }];
  let arguments = (ins Variadic<Kernel_Operand>:$inputs);
  let results = (outs Variadic<Kernel_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $outputs) $body";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;
}

def Kernel_ScanOp : Kernel_TensorOp<"scan", [], Collective> {
  let summary = "Combines each element with all that come before it along an axis";
  let description = [{
    ```mlir
    func.func @sums(%n: tensor<?xi32>) -> tensor<?xi32> {
      %s = kernel.scan add %n axis = 0 : (tensor<?xi32>) -> tensor<?xi32>
      return %s : tensor<?xi32>
    }
    ```

    The combiner is named, or is a body that takes the earlier state and then the later one. It
    must be associative, and needs neither an identity nor to commute. The order of combination
    depends on shapes and layouts alone, so every run gives the same bits.

    `exclusive` leaves each element out of its own result. `reverse` starts at the highest index.
    `init` comes before the first element. `heads` marks the lowest index of each segment, and
    the scan restarts there. `associative` promises that the body is associative on the values that
    occur, and skips `kernel-verify-combiners`.

    Constraints:
    - The operands and `heads` broadcast to one shape, and `axis` is one of its dimensions.
    - There is one result per operand, with that shape and the operand's element type.
    - There is a named combiner that suits the element types, or a body, but not both.
    - `init` has one value per operand: a scalar, or a tensor with size 1 on the axis.
    - An exclusive scan with a body has `init`.
  }];
  let arguments = (ins OptionalAttr<Kernel_Combiner>:$combiner, Variadic<Kernel_Operand>:$inputs,
                       I64Attr:$axis, UnitAttr:$exclusive, UnitAttr:$reverse,
                       Variadic<Kernel_Operand>:$init, Optional<RankedTensorOf<[I1]>>:$heads,
                       Kernel_Promise<2>:$associative);
  let results = (outs Variadic<Kernel_Tensor>:$outputs);
  let regions = (region MaxSizedRegion<1>:$body);
  let assemblyFormat = [{
    `` custom<NamedCombiner>($combiner) $inputs `axis` `=` $axis (`exclusive` $exclusive^)?
    (`reverse` $reverse^)? (`init` `(` $init^ `)`)? (`heads` `(` $heads^ `)`)?
    (`associative` $associative^)? `` custom<EndOfOptions>(ref($axis)) attr-dict
    `:` functional-type(operands, results) ($body^)?
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;
}

def Kernel_ReduceOp : Kernel_TensorOp<"reduce", [], [
    DeclareOpInterfaceMethods<Kernel_CollectiveOp, ["isReduction", "buildInOrder"]>, Differentiable,
    AttrSizedOperandSegments]> {
  let summary = "Combines all elements along some axes";
  let description = [{
    ```mlir
    func.func @tops(%m: tensor<?x?xf32>) -> tensor<?x1xf32> {
      %top = kernel.reduce max %m axes = [1] : (tensor<?x?xf32>) -> tensor<?x1xf32>
      return %top : tensor<?x1xf32>
    }
    ```

    Combiners, `init` and `associative` are those of `kernel.scan`. Over one axis the order of the
    elements is kept; over several, the combiner must commute. Every run gives the same bits.

    `commutative` promises that the order does not matter, which is faster. The compiler itself adds
    `identity`, where `init` does not change the result, and `nonempty`, to refuse lines with no elements.

    Constraints:
    - The operands broadcast to one shape, and `axes` are distinct dimensions of it, at least one.
    - There is one result per operand, with size 1 on `axes` and the operand's element type.
    - There is a named combiner that suits the element types, or a body, but not both.
    - `init` has one value per operand: a scalar, or a tensor with size 1 on `axes`.
    - A reduction of no elements with a body has `init`. This is checked when sizes are known.
  }];
  let arguments = (ins OptionalAttr<Kernel_Combiner>:$combiner, Variadic<Kernel_Operand>:$inputs,
                       DenseI64ArrayAttr:$axes, Variadic<Kernel_Operand>:$init,
                       Kernel_Promise<2>:$associative, Kernel_Promise<3>:$commutative,
                       Kernel_Promise<3>:$identity, Kernel_Promise<3>:$nonempty);
  let results = (outs Variadic<Kernel_Tensor>:$outputs);
  let regions = (region MaxSizedRegion<1>:$body);
  let assemblyFormat = [{
    `` custom<NamedCombiner>($combiner) $inputs `axes` `=` $axes (`init` `(` $init^ `)`)?
    (`associative` $associative^)? (`commutative` $commutative^)? (`identity` $identity^)?
    (`nonempty` $nonempty^)? attr-dict `:` functional-type(operands, results) ($body^)?
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;
}

def Kernel_RecurOp : Kernel_Op<"recur", [DeclareOpInterfaceMethods<Kernel_SizedOp>, Differentiable,
                                         AttrSizedOperandSegments]> {
  let summary = "Runs a loop over the slices of its inputs, carrying states from step to step";
  let description = [{
    ```mlir
    !Line = tensor<?xf32>
    !All = tensor<?x?xf32>
    func.func @rnn(%first: !Line, %w: !Line, %xs: !All) -> (!Line, !All) {
      %last, %ys = kernel.recur init(%first) over(%xs) : (!Line, !All) -> (!Line, !All) {
      ^bb0(%h: !Line, %x: !Line):
        %0 = arith.mulf %w, %h : !Line
        %1 = arith.addf %0, %x : !Line
        %2 = math.tanh %1 : !Line
        kernel.yield %2, %2 : !Line, !Line
      }
      return %last, %ys : !Line, !All
    }
    ```

    Steps lie along axis 0 of the inputs and of the outputs. The body takes the states and a slice
    of each input, and yields the next states and a slice of each output. The results are the final
    states, and then the outputs. The body may use any value from outside.

    `reverse` starts at the highest index. `heads` marks the lowest index of each segment, and every
    segment starts from `init`. With `per_segment`, `init` has a state for each segment along an
    extra leading axis. Segments are numbered from index 0, and one that has no state in `init` starts from zeros.

    The other attributes are for gradients. `keep every 64` cuts the steps into stretches of 64 from index 0, and
    also returns the states at the start of each. `replay` takes such states from
    a loop that ran in the other direction. The body then takes and yields those after its own states.

    Constraints:
    - There is at least one state and one input. Inputs, heads and outputs have one length.
    - A state keeps its type and its sizes. A slice of `heads` broadcasts to each state.
    - The body holds maps, reductions, gathers and views.
    - At most one of `heads`, `keep` and `replay` is given. The last two have `every`, a power of two.
    - The replayed states do not depend on the others.
  }];
  let arguments = (ins Variadic<Kernel_Tensor>:$init, Variadic<Kernel_Tensor>:$inputs, UnitAttr:$reverse,
                       Optional<RankedTensorOf<[I1]>>:$heads, UnitAttr:$per_segment, UnitAttr:$keeps,
                       Variadic<Kernel_Tensor>:$replayed, OptionalAttr<I64Attr>:$interval);
  let results = (outs Variadic<Kernel_Tensor>:$all);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `init` `(` $init `)` `over` `(` $inputs `)` (`reverse` $reverse^)? (`heads` `(` $heads^ `)`)?
    (`per_segment` $per_segment^)? (`keep` $keeps^)? (`replay` `(` $replayed^ `)`)?
    (`every` $interval^)? attr-dict `:` functional-type(operands, results) $body
  }];
  let extraClassDeclaration = [{
    static constexpr uint64_t maxInterval = 1024;
    int64_t getIntervalOrOne() { return static_cast<int64_t>(getInterval().value_or(1)); }

    mlir::ResultRange getFinals() { return getAll().take_front(getInit().size()); }
    mlir::ResultRange getKept() { return getAll().take_back(getKeeps() ? getInit().size() : 0); }
    mlir::ResultRange getOutputs() { return getAll().drop_front(getInit().size()).drop_back(getKept().size()); }

    mlir::Block &getStep() { return getBody().front(); }
    mlir::ValueRange getStates() { return getStep().getArguments().take_front(getInit().size()); }
    mlir::ValueRange getReplayedStates() {
      return getStep().getArguments().slice(getInit().size(), getReplayed().size());
    }
    mlir::ValueRange getSlices() { return getStep().getArguments().take_back(getInputs().size()); }
    mlir::ValueRange getNextStates() { return getStep().back().getOperands().take_front(getInit().size()); }
    mlir::ValueRange getNextReplayed() {
      return getStep().back().getOperands().slice(getInit().size(), getReplayed().size());
    }
    /// The slices of the outputs.
    mlir::ValueRange getYielded() {
      return getStep().back().getOperands().drop_front(getInit().size() + getReplayed().size());
    }
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Kernel_IotaOp : Kernel_TensorOp<"iota", ["buildElement"]> {
  let summary = "Returns each element's index along an axis";
  let description = [{
    ```mlir
    func.func @indices(%x: tensor<?xf32>) -> tensor<?xi64> {
      %i = kernel.iota %x axis = 0 : (tensor<?xf32>) -> tensor<?xi64>
      return %i : tensor<?xi64>
    }
    ```

    Only the operand's shape is used. An index that the element type cannot hold wraps.

    Constraints:
    - `axis` is a dimension of the operand.
    - The result has the operand's shape, and integer elements wider than i1.
  }];
  let arguments = (ins Kernel_Tensor:$input, I64Attr:$axis);
  let results = (outs RankedTensorOf<[I8, I16, I32, I64, Index]>:$output);
  let assemblyFormat = "$input `axis` `=` $axis attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Kernel_CompactOp : Kernel_TensorOp<"compact", [], Collective> {
  let summary = "Moves the kept slices of axis 0 to the front, in order";
  let description = [{
    ```mlir
    func.func @keep(%x: tensor<?xf32>, %keep: tensor<?xi1>) -> (tensor<?xf32>, tensor<i64>) {
      %kept, %count = kernel.compact %x mask(%keep)
          : (tensor<?xf32>, tensor<?xi1>) -> (tensor<?xf32>, tensor<i64>)
      return %kept, %count : tensor<?xf32>, tensor<i64>
    }
    ```

    The last result is the number of slices kept. The rest of each other result is unspecified,
    unless `fill` is given.

    Constraints:
    - There is at least one operand, and each has the length of the 1-D mask on axis 0.
    - There is one result per operand, of its shape and element type, and then a `tensor<i64>`.
    - `fill` has one scalar per operand, of its element type.
  }];
  let arguments = (ins Variadic<Kernel_Tensor>:$inputs, 1DTensorOf<[I1]>:$mask,
                       Variadic<Kernel_Element>:$fill);
  let results = (outs Variadic<Kernel_Tensor>:$outputs, 0DTensorOf<[I64]>:$count);
  let assemblyFormat = [{
    $inputs `mask` `(` $mask `)` (`fill` `(` $fill^ `)`)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kernel_Indices : AnyTypeOf<[RankedTensorOf<[I8, I16, I32, I64, Index]>, I8, I16, I32, I64, Index],
                               "a tensor or scalar of integers wider than i1">;

def Kernel_GatherOp : Kernel_TensorOp<"gather", ["buildElement", "getIndexCost"], [Differentiable]> {
  let summary = "Takes elements along an axis, at indices";
  let description = [{
    ```mlir
    func.func @rows(%m: tensor<?x?xf32>, %where: tensor<?x1xi64>) -> tensor<?x?xf32> {
      %rows = kernel.gather %m at(%where) axis = 0 : (tensor<?x?xf32>, tensor<?x1xi64>) -> tensor<?x?xf32>
      return %rows : tensor<?x?xf32>
    }
    ```

    Indices are signed. An index that is negative or too large gives `fill`, or else 0.

    Constraints:
    - `axis` is a dimension of the source. In all others, the source and the indices broadcast.
    - The result has that shape, with the indices' size on the axis, and the source's element type.
    - `fill` is a scalar of that type.
  }];
  let arguments = (ins Kernel_Tensor:$source, Kernel_Indices:$indices, I64Attr:$axis,
                       Optional<Kernel_Element>:$fill);
  let results = (outs Kernel_Tensor:$output);
  let assemblyFormat = [{
    $source `at` `(` $indices `)` custom<AxisAndFill>($axis, $fill) attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kernel_ScatterOp
    : Kernel_TensorOp<"scatter", [], [DeclareOpInterfaceMethods<Kernel_CollectiveOp, ["getInitialValue"]>,
                                      Differentiable]> {
  let summary = "Returns its base, with values put or combined at indices along an axis";
  let description = [{
    ```mlir
    func.func @count(%one: i32, %zeros: tensor<?xi32>, %bins: tensor<?xi64>) -> tensor<?xi32> {
      %counts = kernel.scatter add %one into(%zeros) at(%bins) axis = 0
          : (i32, tensor<?xi32>, tensor<?xi64>) -> tensor<?xi32>
      return %counts : tensor<?xi32>
    }
    ```

    Indices are signed. An index that is negative or too large is dropped. With no combiner, the
    later of two values at one index wins. Every run gives the same bits.

    `unique` promises that no index in range comes twice along the axis, which saves the passes
    that find the winners, or that sort the terms of a float sum.

    Constraints:
    - `axis` is a dimension of the base. The values and the indices broadcast to each other on it,
      and to the base in all others.
    - The values and the result have the base's element type, and the result has its shape.
    - The combiner suits that type. For floats it is `add`, `min` or `max`.
  }];
  let arguments = (ins OptionalAttr<Kernel_Combiner>:$combiner, Kernel_Operand:$values,
                       Kernel_Tensor:$base, Kernel_Indices:$indices, I64Attr:$axis,
                       Kernel_Promise<2>:$unique);
  let results = (outs Kernel_Tensor:$output);
  let assemblyFormat = [{
    `` custom<NamedCombiner>($combiner) $values `into` `(` $base `)` `at` `(` $indices `)`
    `axis` `=` $axis (`unique` $unique^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kernel_Floats : RankedTensorOf<[F16, BF16, F32, F64]> {
  let summary = "ranked tensor of floats (make a scalar one of rank 0 with tensor.splat)";
}

def Kernel_StopGradientOp : Kernel_Op<"stop_gradient", [AllTypesMatch<["input", "output"]>]> {
  let summary = "Returns its operand, which derivatives treat as a constant";
  let description = [{
    ```mlir
    func.func @straight_through(%x: tensor<?xf32>) -> tensor<?xf32> {
      %rounded = math.roundeven %x : tensor<?xf32>
      %change = arith.subf %rounded, %x : tensor<?xf32>
      %fixed = kernel.stop_gradient %change : tensor<?xf32>
      %y = arith.addf %x, %fixed : tensor<?xf32>
      return %y : tensor<?xf32>
    }
    ```

    It takes a tensor or a scalar, and may appear in a body.
  }];
  let arguments = (ins Kernel_Operand:$input);
  let results = (outs Kernel_Operand:$output);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

class Kernel_DerivativeOp<string mnemonic> : Kernel_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = (ins Variadic<Kernel_Floats>:$inputs, Variadic<Kernel_Floats>:$seeds);
  let results = (outs Variadic<Kernel_Floats>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $inputs `by` `(` $seeds `)` attr-dict `:` functional-type(operands, results) $body
  }];
  let hasRegionVerifier = 1;
}

def Kernel_VjpOp : Kernel_DerivativeOp<"vjp"> {
  let summary = "Returns the gradients of part of a program, given a cotangent for each value that it yields";
  let description = [{
    ```mlir
    !T = tensor<?xf32>
    func.func @slopes(%x: !T, %dy: !T) -> !T {
      %dx = kernel.vjp %x by(%dy) : (!T, !T) -> !T {
      ^bb0(%own: !T):
        %y = math.sin %own : !T
        kernel.yield %y : !T
      }
      return %dx : !T
    }
    ```

    The body may hold anything that a program may, including other derivatives. Values from outside
    it are constants.

    Constraints:
    - The body takes the inputs, and yields one value of the type of each seed.
    - There is one result per input, of its type.
  }];
}

def Kernel_JvpOp : Kernel_DerivativeOp<"jvp"> {
  let summary = "Returns the tangents of part of a program, given a tangent for each input";
  let description = [{
    ```mlir
    !T = tensor<?xf32>
    func.func @slopes(%x: !T, %dx: !T) -> !T {
      %dy = kernel.jvp %x by(%dx) : (!T, !T) -> !T {
      ^bb0(%own: !T):
        %y = math.sin %own : !T
        kernel.yield %y : !T
      }
      return %dy : !T
    }
    ```

    The body follows the rules of `kernel.vjp`.

    Constraints:
    - There is one seed per input, of its type.
    - The body takes the inputs, and yields one value of the type of each result.
  }];
}

def Kernel_YieldOp
    : Kernel_Op<"yield", [Terminator, ParentOneOf<["MapOp", "ScanOp", "ReduceOp", "RecurOp", "VjpOp", "JvpOp"]>]> {
  let summary = "Ends a body, and names the values that it produces";
  let description = [{
    A map's body yields one element of each result, and a combiner's yields the combined state. A
    step yields its next states and its outputs, and a derivative the tensors that it differentiates.
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
