// Places a program's roots in regions. Regions run in the order in which they are made, and a root
// never joins one before a region that it reads from, so there can be no cycle.
#pragma once

#include "Draft.h"
#include "Splits.h"

#include <deque>

namespace kernelfuse::fusion {

class LoopDraft;

class Grouping {
public:
  /// The `delayed` results are written last of all, from temporaries.
  Grouping(mlir::func::FuncOp program, Dataflow &flow, Emitter &host, CombinerFunctions &combiners,
           const RegionLimits &limits, const llvm::DenseSet<unsigned> &delayed);
  ~Grouping();
  Grouping(const Grouping &) = delete;
  Grouping &operator=(const Grouping &) = delete;

  /// Fails for a recurrence that no region can hold.
  mlir::LogicalResult placeAll();

  std::deque<Region> regions;
  /// Each is made on first use.
  const Buffer &getArgument(unsigned number);
  const Buffer &getResult(unsigned number);

private:
  /// Where a kept value is.
  struct Home {
    const Buffer *buffer = nullptr;
    /// The region that stores it, or -1 if it is there from the start.
    int64_t region = -1;
  };

  /// Why a root cannot join a region.
  struct Refusal {
    std::string reason;
    /// The region, if it is only that it has no room.
    int64_t full = -1;
  };
  /// A root that has joined a region, and what it takes to undo that.
  struct Join {
    size_t position;
    Region::Mark before;
    Values kept;
  };

  /// `isInOrder` is for the root that is next among `roots`, rather than part of one.
  void place(const Root &root, bool isInOrder);
  bool tryExisting(const Root &root, llvm::ArrayRef<Element> needed, Refusal &refusal);
  /// In a new region, which gets the refusal's reason.
  bool tryAlone(const Root &root, const Refusal &refusal, bool force);
  /// Ends a full region earlier, if that moves fewer bytes. Its last roots are then placed again.
  bool backUp(const Refusal &refusal);
  /// With `force`, a root joins even if the region is then too large.
  bool tryJoin(const Root &root, int64_t number, const Embedding &embedding, bool force,
               Refusal &refusal);
  llvm::SmallVector<std::pair<mlir::Value, const Buffer *>> emitRoot(const Root &root, Draft &draft,
                                                                     const Embedding &embedding);
  bool fits(const Footprint &footprint, const Region &region, bool isShared,
            std::string &reason) const;
  int64_t countAffordableViews(const Root &root) const;
  bool split(const Root &root, llvm::ArrayRef<Element> needed);
  void writeDelayed(unsigned result);
  void listRoots();

  // LoopRoots.cpp
  mlir::LogicalResult placeLoop(kernel::RecurOp op);
  bool tryJoinLoop(const Root &root, int64_t number, std::string &reason);
  LoopDraft startLoopDraft(int64_t number, mlir::Location loc);
  Root storeParts(const Root &root, LoopDraft &loop, Exprs indices, mlir::ValueRange sources);

  bool isInMemory(mlir::Value value) const {
    return isGivenInMemory(value) || homes.contains(value);
  }
  Home getHome(mlir::Value value);
  const Buffer &getTarget(const Root &root, mlir::Value value);
  const Buffer &getOperand(unsigned number, mlir::Value value);
  const Buffer &createPacked(const Exprs &shape, mlir::Type element, mlir::Value address);
  const Buffer &createTemporary(const Exprs &sizes, mlir::Type element);
  const Buffer &createTemporary(mlir::Value value);

  mlir::func::FuncOp program;
  mlir::ValueRange results;
  Dataflow &flow;
  Emitter &host;
  CombinerFunctions &combiners;
  const RegionLimits &limits;
  Preludes preludes;
  Cuts cuts;
  std::deque<Buffer> buffers;
  llvm::DenseMap<unsigned, const Buffer *> operands;
  /// For each delayed result, the temporary that stands in for it.
  llvm::DenseMap<unsigned, const Buffer *> standIns;
  /// For each kept value, the first result that it is. Any others are copies.
  llvm::DenseMap<mlir::Value, std::optional<unsigned>> returnedAs;
  llvm::DenseMap<mlir::Value, Home> homes;
  /// For each value in memory, the last region that uses it.
  llvm::DenseMap<mlir::Value, int64_t> lastUsers;
  /// For each scatter, the memory that holds its base, and the region that stores that.
  llvm::DenseMap<mlir::Value, Home> bases;
  /// The last region that has taken part of a prelude.
  int64_t lastPrelude = -1;
  llvm::DenseSet<mlir::Value> live;

  llvm::SmallVector<Root, 0> roots;
  size_t nextRoot = 0;
  /// The latest joins, as far back as they are all to one region.
  llvm::SmallVector<Join, 0> joins;
  int64_t joinedRegion = -1;
  /// Found when first needed.
  llvm::DenseMap<mlir::Value, size_t> lastReaders;
};

} // namespace kernelfuse::fusion
