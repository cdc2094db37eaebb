// Turns one fused region into a dispatch of guarded variants.
#pragma once

#include "Expectation.h"
#include "TileRules.h"
#include "kernelfuse/Dialect/Kernel/IR/ModuleTarget.h"
#include "kernelfuse/Dialect/Plan/IR/LoopTile.h"
#include "kernelfuse/IR/DistinctFunctions.h"

namespace kernelfuse::plan {

inline bool isElementwise(FusedOp fused) {
  return fused.getOps<CollectiveOpInterface>().empty() && fused.getSerial().empty() &&
         !fused.foldsInLanes();
}

class VariantBuilder {
public:
  /// For the regions of `block`, which is a program's body or a batch's. `kernels` holds the
  /// program's, and `combiners` those that are added for it.
  VariantBuilder(mlir::Block &block, mlir::SymbolTable &symbols, const ModuleTarget &target,
                 const InstructionSet *instructionSet, Tuning options, llvm::StringRef program,
                 DistinctFunctions &kernels, DistinctFunctions &combiners,
                 Expectation &expectation);

  mlir::LogicalResult replaceWithDispatch(FusedOp fused, llvm::ArrayRef<size_t> after);

private:
  TileRules getRules(FusedOp fused, const Phases &phases, Packing packing) {
    return {fused, phases, packing, batch != nullptr, *target.architecture, options, symbols, host};
  }

  // Families.cpp
  void addFewColumnVariants(FusedOp fused);
  void addPackedVariants(FusedOp fused);
  void addVectorVariants(FusedOp fused, Int guard, Packing packing = Packing::Packed,
                         bool mergesRows = true);
  void addPeeledVariants(FusedOp fused);
  void addUnalignedVariants(FusedOp fused);
  void addNarrowVariants(FusedOp fused);
  void addPlaneVariants(FusedOp fused);
  void addStridedVariants(FusedOp fused);

  // PointwiseFamilies.cpp
  /// For views that are contiguous along `dimension`.
  void addTransposingVariants(FusedOp fused, int64_t dimension,
                              llvm::function_ref<bool(const View &)> isTurned, Int guard,
                              Packing packing);
  void addCrossedVariants(FusedOp fused, Int guard);
  void addTurnedVariants(FusedOp fused);
  void addSharedColumnVariants(FusedOp fused, Int guard, Packing packing);
  void addSharedRowVariants(FusedOp fused, Int guard, Packing packing);
  void addPitchedVariants(FusedOp fused);
  bool movesInStep(FusedOp rows, const Phases &phases);
  void addOddRowVariants(FusedOp fused);

  // LoopVariants.cpp
  mlir::LogicalResult addLoopVariants(FusedOp fused);
  void addLoopVariant(FusedOp fused, const Layout &layout, Int guard);

  // CpuVariants.cpp
  void addCpuVariants(FusedOp fused);
  void addCpuFamily(FusedOp fused, Int strides);
  void addCpuVariant(FusedOp fused, int lanes, bool isWide, bool isChunked, Int guard);

  /// Adds the choices as variants under `guard`.
  void addVariants(FusedOp fused, const Phases &phases, llvm::ArrayRef<Choice> choices, Int guard);
  void addVariant(FusedOp fused, const Phases &phases, ScheduleAttr schedule, Int guard,
                  bool isNear);
  int64_t getNearElements() const;
  Int applySchedule(FusedOp fused, ScheduleAttr schedule);
  void createLaunch(mlir::OpBuilder &builder, FusedOp fused, mlir::Value grid);
  void outline(FusedOp fused, LaunchOp launch);

  mlir::SymbolTable &symbols;
  const ModuleTarget &target;
  /// Null for a GPU.
  const InstructionSet *instructionSet;
  Tuning options;
  std::string prefix;
  Emitter host;
  /// Null outside a batch.
  BatchOp batch;
  DistinctFunctions &kernels, &combiners;
  Expectation &expectation;
  /// What the variants that are being added expect, if anything.
  Expectation *expected = nullptr;
  DispatchOp dispatch;
  /// Whether nothing can get past the dispatch's variants so far.
  bool isCovered = false;
  bool hasFailed = false;
};

} // namespace kernelfuse::plan
