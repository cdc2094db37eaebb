# Each library is listed after those that it depends on. test/Project checks the includes agree.

# The runtime side, with no LLVM.
kernelfuse_library(KernelfuseArtifact
  Artifact/Artifact.cpp
  Artifact/Soundness.cpp)
kernelfuse_library(KernelfuseRuntime
  Runtime/Assertions.cpp
  Runtime/Binding.cpp
  Runtime/BoundOperands.cpp
  Runtime/Cuda/Capture.cpp
  Runtime/Cuda/Context.cpp
  Runtime/Cuda/CudaDevice.cpp
  Runtime/Cuda/CudaGraph.cpp
  Runtime/Cuda/Driver.cpp
  Runtime/Cuda/Releases.cpp
  Runtime/Cuda/Staging.cpp
  Runtime/DLPack.cpp
  Runtime/Evaluate.cpp
  Runtime/Executable.cpp
  Runtime/HostDevice.cpp
  Runtime/Launcher.cpp
  Runtime/Operands.cpp
  Runtime/Overlap.cpp
  Runtime/Parameters.cpp
  Runtime/Scratch.cpp
  Runtime/Selection.cpp
  Runtime/Tensor.cpp
  Runtime/Workspace.cpp
  LINK KernelfuseArtifact Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(KernelfuseRuntime SYSTEM PRIVATE ${KERNELFUSE_CUDA_ROOT}/include)

# The compiler side.
kernelfuse_library(KernelfuseFiles
  Files/Cache.cpp
  Files/Files.cpp
  LINK $<BUILD_INTERFACE:KernelfuseLLVMSupport>)
kernelfuse_mlir_library(KernelfuseEmit
  Emit/Emitter.cpp
  Emit/Words.cpp)
kernelfuse_mlir_library(KernelfuseTarget
  Target/Architecture.cpp
  Target/Assembler.cpp
  Target/Backend.cpp
  Target/Elements.cpp
  Target/FatalErrors.cpp
  Target/InlinePtx.cpp
  Target/InstructionSet.cpp
  Target/NarrowStores.cpp
  Target/Optimizer.cpp
  Target/PairHalves.cpp
  Target/ParameterLayout.cpp
  Target/Ptxas.cpp
  Target/Reconverge.cpp
  Target/SinkLoads.cpp
  Target/Toolkit.cpp
  Target/UnsignedExtrema.cpp
  Target/WidenIntegers.cpp)
set_source_files_properties(Target/Assembler.cpp PROPERTIES COMPILE_OPTIONS -isystem${KERNELFUSE_CUDA_ROOT}/include)
if(NOT SKBUILD)
  set(lasting_cuda_root ${KERNELFUSE_CUDA_ROOT})
endif()
configure_file(Target/BuildToolkit.h.in ${PROJECT_BINARY_DIR}/include/kernelfuse/Target/BuildToolkit.h)
kernelfuse_mlir_library(KernelfuseDialects
  Dialect/Block/IR/BlockOps.cpp
  Dialect/Kernel/Derivatives/Activity.cpp
  Dialect/Kernel/Derivatives/Cancellation.cpp
  Dialect/Kernel/Derivatives/Combination.cpp
  Dialect/Kernel/Derivatives/Differentiation.cpp
  Dialect/Kernel/Derivatives/Expansion.cpp
  Dialect/Kernel/Derivatives/Indexing.cpp
  Dialect/Kernel/Derivatives/Keeping.cpp
  Dialect/Kernel/Derivatives/LinearScan.cpp
  Dialect/Kernel/Derivatives/Maps.cpp
  Dialect/Kernel/Derivatives/Recurrences.cpp
  Dialect/Kernel/Derivatives/Reductions.cpp
  Dialect/Kernel/Derivatives/Scans.cpp
  Dialect/Kernel/Derivatives/Slopes.cpp
  Dialect/Kernel/Derivatives/Views.cpp
  Dialect/Kernel/IR/Canonicalization.cpp
  Dialect/Kernel/IR/Combiners.cpp
  Dialect/Kernel/IR/KernelOps.cpp
  Dialect/Kernel/IR/Meaning.cpp
  Dialect/Kernel/IR/ModuleTarget.cpp
  Dialect/Kernel/IR/Tensors.cpp
  Dialect/Kernel/Ops/Combining.cpp
  Dialect/Kernel/Ops/Compact.cpp
  Dialect/Kernel/Ops/Constraints.cpp
  Dialect/Kernel/Ops/Derivatives.cpp
  Dialect/Kernel/Ops/Gather.cpp
  Dialect/Kernel/Ops/Iota.cpp
  Dialect/Kernel/Ops/LinalgViews.cpp
  Dialect/Kernel/Ops/Map.cpp
  Dialect/Kernel/Ops/Recur.cpp
  Dialect/Kernel/Ops/Scatter.cpp
  Dialect/Kernel/Ops/TensorViews.cpp
  Dialect/Kernel/Recurrences/Collectives.cpp
  Dialect/Kernel/Recurrences/Contraction.cpp
  Dialect/Kernel/Recurrences/Hoisting.cpp
  Dialect/Kernel/Recurrences/Merging.cpp
  Dialect/Kernel/Recurrences/Resets.cpp
  Dialect/Kernel/Recurrences/Stacking.cpp
  Dialect/Kernel/Recurrences/Steps.cpp
  Dialect/Kernel/Recurrences/TrimSteps.cpp
  Dialect/Kernel/Transforms/ApproximateMath.cpp
  Dialect/Kernel/Transforms/Assertions.cpp
  Dialect/Kernel/Transforms/Basics.cpp
  Dialect/Kernel/Transforms/ContractArithmetic.cpp
  Dialect/Kernel/Transforms/Evaluation.cpp
  Dialect/Kernel/Transforms/ExpandCombiners.cpp
  Dialect/Kernel/Transforms/FlattenWideOps.cpp
  Dialect/Kernel/Transforms/Language.cpp
  Dialect/Kernel/Transforms/NormalizeProgram.cpp
  Dialect/Kernel/Transforms/OrderScatters.cpp
  Dialect/Kernel/Transforms/Programs.cpp
  Dialect/Kernel/Transforms/Ranges.cpp
  Dialect/Kernel/Transforms/ScaledSums.cpp
  Dialect/Kernel/Transforms/SimplifyProgram.cpp
  Dialect/Kernel/Transforms/SortScatters.cpp
  Dialect/Kernel/Transforms/SplitDimensions.cpp
  Dialect/Kernel/Transforms/Variation.cpp
  Dialect/Kernel/Transforms/VerifyCombiners.cpp
  Dialect/Kernel/Transforms/VmapPrograms.cpp
  Dialect/Kernel/Transforms/WidenProducts.cpp
  Dialect/Kernel/Transforms/WidenScatters.cpp
  Dialect/Plan/IR/Accesses.cpp
  Dialect/Plan/IR/CpuGrid.cpp
  Dialect/Plan/IR/Folding.cpp
  Dialect/Plan/IR/Grid.cpp
  Dialect/Plan/IR/Holding.cpp
  Dialect/Plan/IR/Loop.cpp
  Dialect/Plan/IR/LoopOps.cpp
  Dialect/Plan/IR/LoopTile.cpp
  Dialect/Plan/IR/Phases.cpp
  Dialect/Plan/IR/PlanOps.cpp
  Dialect/Plan/IR/Tile.cpp
  Dialect/Plan/Splitting/Affine.cpp
  Dialect/Plan/Splitting/Chunks.cpp
  Dialect/Plan/Splitting/Levels.cpp
  Dialect/Plan/Splitting/Ratio.cpp
  Dialect/Plan/Splitting/Semiring.cpp
  Dialect/Plan/Splitting/SplitLoops.cpp
  Dialect/Plan/Splitting/Unrolling.cpp
  Dialect/Plan/Transforms/BatchRegions.cpp
  Dialect/Plan/Transforms/Choices.cpp
  Dialect/Plan/Transforms/ChooseVariants.cpp
  Dialect/Plan/Transforms/ColumnChoices.cpp
  Dialect/Plan/Transforms/Counts.cpp
  Dialect/Plan/Transforms/CpuTiles.cpp
  Dialect/Plan/Transforms/CpuVariants.cpp
  Dialect/Plan/Transforms/Demands.cpp
  Dialect/Plan/Transforms/Dependences.cpp
  Dialect/Plan/Transforms/Expectation.cpp
  Dialect/Plan/Transforms/ExponentialSums.cpp
  Dialect/Plan/Transforms/Families.cpp
  Dialect/Plan/Transforms/Guards.cpp
  Dialect/Plan/Transforms/Lanes.cpp
  Dialect/Plan/Transforms/LoopAccesses.cpp
  Dialect/Plan/Transforms/LoopCosts.cpp
  Dialect/Plan/Transforms/LoopLayouts.cpp
  Dialect/Plan/Transforms/LoopVariants.cpp
  Dialect/Plan/Transforms/Members.cpp
  Dialect/Plan/Transforms/Modes.cpp
  Dialect/Plan/Transforms/OneHotSums.cpp
  Dialect/Plan/Transforms/Orders.cpp
  Dialect/Plan/Transforms/Overrides.cpp
  Dialect/Plan/Transforms/PointwiseChoices.cpp
  Dialect/Plan/Transforms/PointwiseFamilies.cpp
  Dialect/Plan/Transforms/SharedMemory.cpp
  Dialect/Plan/Transforms/Siblings.cpp
  Dialect/Plan/Transforms/Sweeps.cpp
  Dialect/Plan/Transforms/Tiles.cpp
  Dialect/Plan/Transforms/VerifyBudget.cpp
  LINK KernelfuseEmit KernelfuseTarget)
kernelfuse_mlir_library(KernelfuseConversion
  Conversion/BlockToNVVM/Accesses.cpp
  Conversion/BlockToNVVM/Approximations.cpp
  Conversion/BlockToNVVM/BlockScan.cpp
  Conversion/BlockToNVVM/Cluster.cpp
  Conversion/BlockToNVVM/Copy.cpp
  Conversion/BlockToNVVM/Divide.cpp
  Conversion/BlockToNVVM/LookBack.cpp
  Conversion/BlockToNVVM/LowerBlock.cpp
  Conversion/BlockToNVVM/Machine.cpp
  Conversion/Import/Fold.cpp
  Conversion/Import/ForLoops.cpp
  Conversion/Import/ImportOps.cpp
  Conversion/Import/Linalg.cpp
  Conversion/Import/Loops.cpp
  Conversion/Import/Scalars.cpp
  Conversion/Import/StableHlo/Importer.cpp
  Conversion/Import/StableHlo/Indexing.cpp
  Conversion/Import/StableHlo/Reductions.cpp
  Conversion/Import/StableHlo/Scalars.cpp
  Conversion/Import/StableHlo/Source.cpp
  Conversion/Import/StableHlo/Views.cpp
  Conversion/Import/StableHlo/While.cpp
  Conversion/Import/Tensor.cpp
  Conversion/Import/Tosa.cpp
  Conversion/KernelToLinalg/ConvertToLinalg.cpp
  Conversion/KernelToPlan/BinnedSums.cpp
  Conversion/KernelToPlan/Buffers.cpp
  Conversion/KernelToPlan/CombinerFunctions.cpp
  Conversion/KernelToPlan/Cuts.cpp
  Conversion/KernelToPlan/Dataflow.cpp
  Conversion/KernelToPlan/Draft.cpp
  Conversion/KernelToPlan/FuseOps.cpp
  Conversion/KernelToPlan/Grouping.cpp
  Conversion/KernelToPlan/InPlace.cpp
  Conversion/KernelToPlan/Interleaving.cpp
  Conversion/KernelToPlan/LoopDraft.cpp
  Conversion/KernelToPlan/LoopParts.cpp
  Conversion/KernelToPlan/LoopRoots.cpp
  Conversion/KernelToPlan/LoopShape.cpp
  Conversion/KernelToPlan/Origins.cpp
  Conversion/KernelToPlan/Preludes.cpp
  Conversion/KernelToPlan/Region.cpp
  Conversion/KernelToPlan/Roots.cpp
  Conversion/KernelToPlan/SecondAxis.cpp
  Conversion/KernelToPlan/Shapes.cpp
  Conversion/KernelToPlan/Splits.cpp
  Conversion/PlanToArtifact/HostArithmetic.cpp
  Conversion/PlanToArtifact/PlanToArtifact.cpp
  Conversion/PlanToBlock/Append.cpp
  Conversion/PlanToBlock/Batch.cpp
  Conversion/PlanToBlock/Bounds.cpp
  Conversion/PlanToBlock/Collectives.cpp
  Conversion/PlanToBlock/Cursor.cpp
  Conversion/PlanToBlock/Ends.cpp
  Conversion/PlanToBlock/Evaluator.cpp
  Conversion/PlanToBlock/ExpandSchedules.cpp
  Conversion/PlanToBlock/Indices.cpp
  Conversion/PlanToBlock/LookBack.cpp
  Conversion/PlanToBlock/Loop/Exchanges.cpp
  Conversion/PlanToBlock/Loop/Frame.cpp
  Conversion/PlanToBlock/Loop/Moves.cpp
  Conversion/PlanToBlock/Loop/Steps.cpp
  Conversion/PlanToBlock/Loop/Totals.cpp
  Conversion/PlanToBlock/Loop/Visits.cpp
  Conversion/PlanToBlock/MemoryOps.cpp
  Conversion/PlanToBlock/Pointwise.cpp
  Conversion/PlanToBlock/Prefetch.cpp
  Conversion/PlanToBlock/Row.cpp
  Conversion/PlanToBlock/SerialLoop.cpp
  Conversion/PlanToBlock/Staging.cpp
  Conversion/PlanToBlock/Transfers.cpp
  Conversion/PlanToBlock/Turning.cpp
  Conversion/PlanToBlock/Walk.cpp
  Conversion/PlanToVector/Accesses.cpp
  Conversion/PlanToVector/CallVectorMath.cpp
  Conversion/PlanToVector/ExpandCpuTiles.cpp
  Conversion/PlanToVector/Lanes.cpp
  Conversion/PlanToVector/Memory.cpp
  Conversion/PlanToVector/Nests.cpp
  Conversion/PlanToVector/Steps.cpp
  Conversion/PlanToVector/Sweeps.cpp
  Conversion/PlanToVector/Tile.cpp
  Conversion/ScalarToLLVM/LowerScalars.cpp
  Conversion/ScalarToLLVM/SinkScalars.cpp
  LINK KernelfuseDialects)
kernelfuse_mlir_library(KernelfuseLink
  Link/Assemble.cpp
  Link/CubinReader.cpp
  Link/Graph.cpp
  Link/Libdevice.cpp
  Link/LinkedModule.cpp
  Link/Linker.cpp
  Link/LLVMReader.cpp
  Link/Merge.cpp
  Link/Names.cpp
  Link/PtxDeclarations.cpp
  Link/PtxLexer.cpp
  Link/PtxReader.cpp
  Link/Reconcile.cpp
  Link/Symbols.cpp
  Link/Undefined.cpp
  LINK KernelfuseTarget)
kernelfuse_mlir_library(KernelfuseHost
  Host/HostJit.cpp
  Host/HostMath.cpp)
kernelfuse_mlir_library(KernelfuseCpu
  Cpu/BlockCopies.cpp
  Cpu/CodeGenerator.cpp
  Cpu/CpuDevice.cpp
  Cpu/Functions.cpp
  Cpu/Threads.cpp
  LINK KernelfuseHost KernelfuseRuntime KernelfuseTarget)
find_library(BOOST_CONTEXT libboost_context.a REQUIRED)
kernelfuse_mlir_library(KernelfuseSimulator
  Simulator/Heap.cpp
  Simulator/Instrument.cpp
  Simulator/Scheduler.cpp
  Simulator/Simulator.cpp
  LINK KernelfuseHost KernelfuseRuntime ${BOOST_CONTEXT})
if(KERNELFUSE_SANITIZE MATCHES thread)
  # TSan cannot follow a change of fiber, and all fibers run on one thread under a lock.
  set_source_files_properties(Simulator/Scheduler.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread SKIP_PRECOMPILE_HEADERS ON)
endif()
kernelfuse_mlir_library(KernelfuseReference
  Reference/Bodies.cpp
  Reference/Combining.cpp
  Reference/Frame.cpp
  Reference/Indexing.cpp
  Reference/Interpreter.cpp
  Reference/Recurrences.cpp
  Reference/Views.cpp
  LINK KernelfuseConversion KernelfuseHost KernelfuseLink KernelfuseRuntime)
kernelfuse_mlir_library(KernelfuseCompiler
  Compiler/CacheKey.cpp
  Compiler/Compilation.cpp
  Compiler/Dependence.cpp
  Compiler/Derivation.cpp
  Compiler/Differentiate.cpp
  Compiler/Explain.cpp
  Compiler/ForeignKernels.cpp
  Compiler/KernelView.cpp
  Compiler/Kernels.cpp
  Compiler/Nesting.cpp
  Compiler/Options.cpp
  Compiler/Partition/LowerToUpstream.cpp
  Compiler/Partition/OutlinePrograms.cpp
  Compiler/Partition/Pieces.cpp
  Compiler/Partition/Support.cpp
  Compiler/Pipeline.cpp
  Compiler/Program.cpp
  Compiler/Session.cpp
  Compiler/Signature.cpp
  Compiler/Stages.cpp
  Compiler/Unplanned.cpp
  Compiler/VerifyLinks.cpp
  LINK KernelfuseCpu KernelfuseFiles KernelfuseReference)

# The C API. libkernelfuse has all of it, and libkernelfuse-runtime what needs no compiler.
add_library(KernelfuseRuntimeAPI OBJECT CAPI/Binding.cpp CAPI/Boundary.cpp CAPI/Device.cpp CAPI/Embedded.cpp CAPI/Program.cpp)
target_link_libraries(KernelfuseRuntimeAPI PUBLIC KernelfuseRuntime)
set_source_files_properties(CAPI/Boundary.cpp PROPERTIES COMPILE_DEFINITIONS KERNELFUSE_VERSION="${PROJECT_VERSION}")
add_library(KernelfuseCompilerAPI OBJECT CAPI/Compiler.cpp)
target_link_libraries(KernelfuseCompilerAPI PUBLIC KernelfuseCompiler KernelfuseSimulator)

kernelfuse_shared_library(kernelfuse-runtime runtime Runtime CAPI/NoCompiler.cpp)
target_link_libraries(kernelfuse-runtime PRIVATE KernelfuseRuntimeAPI)
kernelfuse_shared_library(kernelfuse kernelfuse Compiler)
target_link_libraries(kernelfuse PRIVATE KernelfuseRuntimeAPI KernelfuseCompilerAPI)

kernelfuse_install_for_mlir(Artifact Runtime Files Emit Target Dialects Conversion Link Host Cpu Reference Compiler)
