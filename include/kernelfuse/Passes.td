// Every pass, in the order in which it runs. kernel-fuse-ops runs those from kernel-normalize-program
// on by itself, so no pipeline lists them.

include "mlir/Pass/PassBase.td"

defvar ArchOption = Option<"arch", "arch", "std::string", "",
    "Target architecture; by default the module's, or sm_90">;
defvar BudgetOption = Option<"paramBudget", "param-budget", "int64_t", "0",
    "Bytes of parameters that a kernel may take; by default the module's, or the target's limit">;
defvar IsaOption = Option<"isa", "isa", "std::string", "",
    "The CPU's instruction set: sse2, avx2 or avx512; by default the target is a GPU">;
defvar HostIsaOption = Option<"isa", "isa", "std::string", "",
    "The CPU's instruction set: sse2, avx2 or avx512; by default the host's">;
// What kernel-normalize-program may create.
defvar Normalizing = ["::kernelfuse::kernel::KernelDialect", "::mlir::linalg::LinalgDialect",
                      "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                      "::mlir::tensor::TensorDialect"];
defvar Arith = "::mlir::arith::ArithDialect";

def KernelOutlinePrograms : Pass<"kernel-outline-programs", "::mlir::ModuleOp"> {
  let summary = "Move each largest group of supported ops into a function of its own";
  let description = [{
    In `tanh(matmul(exp(x), w))`, the `exp` and the `tanh` each become a call of a private function
    with the attribute `kernel.program`. Every other op stays in place, and a remark says why. The
    bodies of `scf` ops are partitioned too. Constants, fills and size arithmetic are copied into
    the functions that use them.
  }];
}

def KernelLowerToUpstream : Pass<"kernel-lower-to-upstream", "::mlir::ModuleOp"> {
  let summary = "Compile the outlined programs, and leave only calls of the runtime";
  let description = [{
    Each function with `kernel.program` keeps its type. Its artifact becomes an `llvm.mlir.global`, and its body
    calls `kfEmbeddedInferResults` and `kfEmbeddedRun` on the buffers of its tensors. If either fails, it prints why and exits.
    A module with no such function is outlined first.
  }];
  let options = [
    Option<"arch", "arch", "std::string", "", "Architectures, as in sm_90; by default the module's, or sm_90">,
    Option<"device", "device", "std::string", "\"auto\"", "Where the programs run: auto, cuda, sim, cpu or reference">,
    Option<"strip", "strip", "bool", "false", "Leave out the source, which the devices other than cuda need">,
    ListOption<"libraries", "link", "std::string", "Libraries that define externs">];
  let dependentDialects = [Arith, "::mlir::bufferization::BufferizationDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def KernelConvertToLinalg : Pass<"kernel-convert-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Turn kernel ops into linalg and scf on tensors";
  let description = [{
    Maps, gathers and named reductions become `linalg.generic`. Scans, recurrences, scatters and reductions
    with a body become `scf.for`, which goes in order. All other ops stay. Sizes are no longer checked.
  }];
  let dependentDialects = Normalizing # ["::mlir::affine::AffineDialect", "::mlir::cf::ControlFlowDialect"];
}

def KernelImportOps : Pass<"kernel-import-ops", "::mlir::ModuleOp"> {
  let summary = "Turn the elementwise ops, views and reductions of StableHLO, TOSA and linalg into kernel ops";
  let description = [{
    `linalg.generic` becomes a `kernel.map` over views of its operands, and then a `kernel.reduce` if
    it has reduction loops. TOSA goes through upstream's lowering to linalg first. An `scf.for`, and a
    `stablehlo.while` that counts, become `kernel.recur`. Any other op of theirs, such as `linalg.matmul`, is refused by name.
  }];
  let dependentDialects = ["::kernelfuse::kernel::KernelDialect", "::mlir::affine::AffineDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def KernelDifferentiate : Pass<"kernel-differentiate", "::mlir::ModuleOp"> {
  let summary = "Add the derivative of each program to the module";
  let description = [{
    In reverse mode, `@f_vjp` takes the arguments of `@f` and a cotangent for each float result, and
    returns a gradient for each float argument. In forward mode, `@f_jvp` takes the arguments and a
    tangent for each float argument, and returns a tangent for each float result. With `split`,
    `@f_primal` also returns the values to save, and `@f_backward` takes them. All are ordinary
    programs, so the pass can run on them again. [Gradients](gradients.md) has the rules.
  }];
  let options = [
    Option<"mode", "mode", "std::string", "\"reverse\"", "reverse or forward">,
    ListOption<"arguments", "arguments", "int64_t",
               "The numbers of the arguments to differentiate by; by default all that are floats">,
    ListOption<"results", "results", "int64_t",
               "The numbers of the results to differentiate; by default all that are floats">,
    Option<"split", "split", "bool", "false", "Make a forward and a backward program">];
  let dependentDialects = Normalizing # ["::mlir::affine::AffineDialect",
                                         "::mlir::cf::ControlFlowDialect"];
}

def KernelVmapPrograms : Pass<"kernel-vmap-programs", "::mlir::ModuleOp"> {
  let summary = "Add a version of each program that runs over a batch";
  let description = [{
    `@f_vmap` takes the chosen arguments of `@f` with an extra leading axis, of any size, and
    returns each result with that axis too: a scan of a `tensor<?xf32>` becomes a scan along axis 1
    of a `tensor<?x?xf32>`.

    The exception is a result that aliases an argument which is not chosen. It gets no extra axis,
    so it must be the same for all slices, or be a scatter into a vector. The slices then scatter in
    order.
  }];
  let options = [
    ListOption<"arguments", "arguments", "int64_t",
               "The numbers of the arguments to map over; by default all that are tensors">];
  let dependentDialects = Normalizing # ["::mlir::cf::ControlFlowDialect"];
}

def KernelVerifyCombiners : Pass<"kernel-verify-combiners", "::mlir::ModuleOp"> {
  let summary = "Refuse a combiner that is not associative, with a counterexample";
  let description = [{
    Evaluates each body of a scan or reduction on several families of samples: signed, positive,
    between 0 and 1, rising, falling, 0 or 1, and with all parts equal. A body that fails in every
    family is refused, as `0.9 * a + 0.1 * b` is. A reduction over several axes must also commute.
    Ops marked `associative` are skipped, as are bodies that call an extern or use a float's bits.
  }];
}

def KernelNormalizeProgram : Pass<"kernel-normalize-program", "::mlir::ModuleOp"> {
  let summary = "Check that programs are in the language, and inline their calls (internal)";
  let description = [{
    Refuses ops and types that no device can run. Then inlines calls on tensors, and turns `arith`
    and `math` on tensors, splats and scalar results into `kernel.map`: `arith.addf %x, %y :
    tensor<?xf32>` becomes a map whose body is `arith.addf` on f32. `kernel.vjp` and `kernel.jvp`
    are replaced by the ops that compute them, and `kernel.stop_gradient` is then removed.
  }];
  let dependentDialects = Normalizing;
}

def KernelApproximateMath : Pass<"kernel-approximate-math", "::mlir::ModuleOp"> {
  let summary = "Allow fast math where rounding to 16 bits hides its error (internal)";
  let description = [{
    `exp`, `log`, `log1p`, `tanh` and `erf` on f16 or bf16 get `fastmath<afn>`, and so does a
    division of bf16. The same ops on f32 get it if their body rounds the result to such a type,
    directly or after a few multiplications and divisions. Other users of the value keep the exact
    version.
  }];
}

def KernelContractArithmetic : Pass<"kernel-contract-arithmetic", "::mlir::ModuleOp"> {
  let summary = "Contract multiplications and additions once, into explicit fma (internal)";
  let description = [{
    Within one body, `a * b + c` on f32 or f64 becomes `math.fma`. `a * d - b * c` does not, so
    that equal products cancel. The flags that would let a later stage contract or reassociate are
    dropped. Fusion and schedules copy bodies, and all copies must round alike.
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def KernelWidenProducts : Pass<"kernel-widen-products", "::mlir::ModuleOp"> {
  let summary = "Add precision to scans and reductions that multiply (internal)";
  let description = [{
    A parallel scan multiplies many factors together before it applies them. That product can
    overflow or lose digits where the sequential loop does not. This pass applies to `mul`, and to a
    body without division that multiplies a float of the earlier state by one of the later, as `h =
    a * h + b` does.

    The factors become f64. With more than two, as in a matrix, the whole state does. A reduction
    keeps its order. The state also gains a flag, so that 0 times an overflowed product is 0 and not
    NaN. A body with exponentials gets only the flag. A body that already multiplies in f64 becomes
    a `kernel.recur`.

    Factors that provably lie between -1 and 1, such as a sigmoid, need no flag. They need no f64
    either, unless one factor repeats and is near 1. The same holds for an `l` between 0 and 1 in `h
    = (1 - l) * h + b`.
  }];
  let dependentDialects = Normalizing;
}

def KernelTrimSteps : Pass<"kernel-trim-steps", "::mlir::ModuleOp"> {
  let summary = "Move work that need not be sequential out of a recurrence's step (internal)";
  let description = [{
    Heads become a `select` in the step. Loop-invariant ops move before the loop. So do reductions
    and gathers that need no state, which then run for all steps at once. A reduction on which no
    state depends, such as `y = sum(h * c)`, moves after the loop. Fusion then places them like any
    other op. A product whose only user is a sum is merged with it into `math.fma`.
  }];
  let dependentDialects = Normalizing;
}

def KernelSortScatters : Pass<"kernel-sort-scatters", "::mlir::ModuleOp"> {
  let summary = "Sum the floats of a scatter in a fixed order (internal)";
  let description = [{
    A stable radix sort brings equal indices together, with one scan and one launch for each digit of
    4 bits. A segmented scan then sums the values, and the last of each segment is scattered. Where
    the base's size is dynamic there are 6 digits, as wide as that size needs. The sort is left out
    where `kernel-order-scatters` would find the indices distinct.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def KernelOrderScatters : Pass<"kernel-order-scatters", "::mlir::ModuleOp"> {
  let summary = "Make the later of two values at one index win (internal)";
  let description = [{
    A `kernel.scatter max` of positions finds the last position that names each index, and the
    others are dropped. That is left out for a scatter that is `unique`, whose values are the same
    along the axis, or whose indices are distinct constants or an iota, scaled and shifted.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def KernelExpandCombiners : Pass<"kernel-expand-combiners", "::mlir::ModuleOp"> {
  let summary = "Give scans and reductions explicit bodies, with no heads (internal)";
  let description = [{
    `kernel.scan add` on f16 becomes a map that widens, a scan whose body adds f32, and a map that
    rounds. Heads, and scalars that a body uses from outside, become part of the state. Every
    reduction gets an identity as its `init`. A scatter with a combiner is rewritten to work on i32
    or i64.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
}

def KernelFlattenWideOps : Pass<"kernel-flatten-wide-ops", "::mlir::ModuleOp"> {
  let summary = "Inline calls and branches that use very many values (internal)";
  let description = [{
    A call with 1,000 operands is inlined, and an `scf.if` that uses as many values becomes both its
    branches and an `arith.select`. Fusion can then split between their ops. An extern call stays
    conditional.
  }];
  let dependentDialects = Normalizing;
}

def KernelSplitDimensions : Pass<"kernel-split-dimensions", "::mlir::ModuleOp"> {
  let summary = "Move reshapes out to a program's arguments and results (internal)";
  let description = [{
    Where a reshape merges or splits a dimension other than the last, the maps, scans and reductions
    around it are rewritten to work on the split shape. Ops on `[b * t, c]` and on `[b, t, c]` then
    fuse. Splitting an argument, or merging into a result, needs no division of indices.
  }];
  let dependentDialects = ["::kernelfuse::kernel::KernelDialect", "::mlir::tensor::TensorDialect"];
}

def KernelFuseOps : Pass<"kernel-fuse-ops", "::mlir::ModuleOp"> {
  let summary = "Fuse each program into as few regions as the parameter budget allows";
  let description = [{
    It runs the preparation passes above, from `kernel-normalize-program` on, records the shape
    checks, canonicalises and merges equal ops. Then it turns each public function into a
    `plan.program` of `plan.fused` regions. A map, a scan of it and a map of the scan become one
    region, which loads once and stores once. A region that would exceed the parameter budget is
    split, or marked `table` if it cannot be. Each decision is a remark in the category `fusion`.

    With `isa` the target is the CPU. Regions then have no second axis, scatters are not sorted, and
    named combiners that round work in f64.
  }];
  let options = [BudgetOption, ArchOption, IsaOption];
  let dependentDialects = Normalizing # ["::kernelfuse::plan::PlanDialect"];
}

def KernelBatchRegions : Pass<"kernel-batch-regions", "::mlir::ModuleOp"> {
  let summary = "Let independent regions share launches (internal)";
  let description = [{
    Regions with the same body become one `plan.batch`, whose members differ in addresses, strides,
    sizes and constants. An update of 1,000 tensors is then compiled once. Small elementwise regions
    of one shape that remain become one region.
  }];
  let dependentDialects = [Arith];
}

def KernelSplitLoops : Pass<"kernel-split-loops", "::mlir::ModuleOp"> {
  let summary = "Run the chunks of a long loop in parallel, if its step has a closed form (internal)";
  let description = [{
    From `h = a * h + b` it derives the combiner `(a1, b1), (a2, b2) -> (a2 * a1, a2 * b1 + b2)`, in
    f64. One loop summarises each chunk, a scan combines the summaries, and the original step then
    runs each chunk from its true first state. The sequential loop is kept, for calls with enough
    lines and for calls whose scan fails an accuracy check.
  }];
  let options = [Option<"chunk", "chunk", "int64_t", "0", "Steps in a chunk, or -1 for no chunks; 0 lets rules choose">];
  let dependentDialects = [Arith, "::mlir::func::FuncDialect", "::mlir::math::MathDialect"];
}

def KernelChooseVariants : Pass<"kernel-choose-variants", "::mlir::ModuleOp"> {
  let summary = "Turn each fused region into a dispatch of variants, and outline their kernels (internal)";
  let description = [{
    A 1-D scan of dynamic length becomes a `plan.dispatch` that takes the row schedule for short
    inputs and look-back for long ones, each with vector accesses where the strides and addresses
    allow. It first runs `kernel-split-loops`, and gives each loop a `#plan.layout`.
    With `isa`, each variant is for the CPU, and has a `#plan.cpu_tile`.

    The options are for tuning, and `kernel-opt --help` lists them. With `schedule`, that schedule is preferred
    wherever it can run, and the other options replace fields of its `#plan.tile` and `#plan.schedule`.
  }];
  let options = [IsaOption];
  let dependentDialects = [Arith, "::mlir::func::FuncDialect", "::mlir::math::MathDialect"];
}

def KernelVerifyBudget : Pass<"kernel-verify-budget", "::mlir::ModuleOp"> {
  let summary = "Refuse any kernel whose parameters exceed the budget";
  let description = [{
    Checks every fused region, and every function marked `plan.kernel` or `nvvm.kernel`. A kernel of
    513 pointers fails with `param-budget=4096`, and the error gives 4104 and 4096.
  }];
  let options = [BudgetOption, ArchOption];
}

def KernelExpandSchedules : Pass<"kernel-expand-schedules", "::mlir::ModuleOp"> {
  let summary = "Turn each scheduled region into the code of one thread (internal)";
  let description = [{
    A scan with the look-back schedule becomes `block.claim`, `block.load`s, `block.warp_scan`s, a
    `block.scan` that looks back, and `block.store`s.
  }];
  let dependentDialects = [Arith, "::kernelfuse::block::BlockDialect", "::mlir::scf::SCFDialect",
                           "::mlir::func::FuncDialect"];
}

def KernelLowerBlock : Pass<"kernel-lower-block", "::mlir::ModuleOp"> {
  let summary = "Turn block ops into NVVM ops and memory accesses (internal)";
  let description = [{
    `block.warp_scan` over 32 lanes becomes five `nvvm.shfl.sync`, each followed by the combiner.
  }];
  let dependentDialects = [Arith, "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::scf::SCFDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect"];
}

def KernelSinkScalars : Pass<"kernel-sink-scalars", "::mlir::ModuleOp"> {
  let summary = "Move each computation down to its first use (internal)";
  let description = [{
    Schedules emit an op for all of a thread's elements, and then the next op. ptxas reorders them
    only between branches, and each division has a branch. After this pass, one vector's elements
    are computed and stored before the next vector starts, so fewer values are live at once. It runs
    before `kernel-lower-block`, to move whole loads from buffers, and after it, to move the
    unpacking of vectors.
  }];
}

def KernelExpandCpuTiles : Pass<"kernel-expand-cpu-tiles", "::mlir::ModuleOp"> {
  let summary = "Turn each region with a `#plan.cpu_tile` into loops over vectors (internal)";
  let description = [{
    A scan along the lanes becomes `vector.shuffle`s, each followed by the combiner on whole vectors.
    The kernel then takes the address of its parameters, the number of a task, and scratch memory.
  }];
  let options = [HostIsaOption];
  let dependentDialects = [Arith, "::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect",
                           "::mlir::func::FuncDialect", "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}

def KernelCallVectorMath : Pass<"kernel-call-vector-math", "::mlir::ModuleOp"> {
  let summary = "Turn the CPU's math functions into calls of SLEEF (internal)";
  let description = [{
    `math.log` on `vector<16xf32>` becomes a call of `Sleef_logf16_u10avx512f`. A scalar takes the same
    call, so that it gets the same bits. Where there is `fma`, `math.exp` of f32 is MLIR's polynomial instead.
    Arithmetic on 16-bit floats is done in f32 and rounded.
  }];
  let options = [HostIsaOption];
  let dependentDialects = [Arith, "::mlir::LLVM::LLVMDialect", "::mlir::func::FuncDialect",
                           "::mlir::vector::VectorDialect"];
}

def KernelLowerScalars : Pass<"kernel-lower-scalars", "::mlir::ModuleOp"> {
  let summary = "Turn scalar code into the LLVM dialect (internal)";
  let description = [{
    `math.exp` on f32 becomes a call of `__nv_expf`. Integer division and shifts are guarded, so
    that no operand traps or is undefined.
  }];
  let dependentDialects = [Arith, "::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::scf::SCFDialect"];
}

def KernelVerifyLinks : Pass<"kernel-verify-links", "::mlir::ModuleOp"> {
  let summary = "Refuse any kernel that needs a symbol which nothing defines";
  let description = [{
    Lowers a copy of the module, links the libraries and libdevice, optimises, and reports at its
    use each symbol that is still undefined, is defined twice, or disagrees with its definition.
    A body that calls `@_ZplRK6__halfS1_`, which is only
    declared, fails with an error that names `operator+(__half const&, __half const&)`.
  }];
  let options = [ListOption<"libraries", "link", "std::string", "Libraries: LLVM IR, bitcode, PTX or cubins">];
}
