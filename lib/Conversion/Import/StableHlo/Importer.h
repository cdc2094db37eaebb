// Turns the StableHLO ops of one function into kernel ops, views and scf.for.
#pragma once

#include "Source.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace kernelfuse::import::hlo {

/// The scalar code of an elementwise op, or null if it is none or does not take such operands.
/// `isUnsigned` is of its first operand. Its own result still has the type that StableHLO gave it.
mlir::Value emitScalar(Emitter &e, mlir::Operation *op, mlir::ValueRange x, bool isUnsigned);

class Importer {
public:
  explicit Importer(mlir::func::FuncOp function);
  mlir::LogicalResult run();

private:
  /// What replaces an op's results, or nothing if it is malformed or has been refused.
  using Made = std::optional<Values>;
  using Op = mlir::Operation *;

  // Importer.cpp
  mlir::LogicalResult importBlock(mlir::Block &block);
  mlir::LogicalResult import(Op op);
  Made dispatch(Op op);
  std::nullopt_t refuse(Op op, const llvm::Twine &cause);
  void makeSignless(mlir::Value value);
  Made constant(Op op);
  Made elementwise(Op op);

  // Views.cpp
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value broadcast(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  /// Makes its dimensions those at `places`, among so many. The others have size 1.
  mlir::Value align(mlir::Value tensor, llvm::ArrayRef<int64_t> places, int64_t rank);
  Made iota(Op op), broadcastInDim(Op op), reshape(Op op), transpose(Op op), slice(Op op),
      reverse(Op op), concatenate(Op op), pad(Op op);

  // Indexing.cpp
  struct Windows;
  std::optional<Windows> readWindows(Op op, llvm::StringRef numbers,
                                     llvm::ArrayRef<llvm::StringRef> fields,
                                     llvm::ArrayRef<int64_t> domain);
  mlir::Value locate(Op op, const Windows &windows, bool clamps);
  mlir::Value toI64(mlir::Value index, bool isUnsigned);
  mlir::Value offsetIota(mlir::Value start, int64_t most, bool subtracts, int64_t size,
                         int64_t axis, int64_t rank);
  Made gather(Op op), scatter(Op op), dynamicSlice(Op op), dynamicUpdateSlice(Op op);

  // Reductions.cpp
  struct Combining;
  std::optional<Combining> readCombining(Op op);
  std::optional<kernel::Combiner> findName(mlir::Region &body);
  Made reduce(Op op), reduceWindow(Op op), dotGeneral(Op op);

  // While.cpp
  /// A tensor of one integer that is `slope * counter + offset`, in the innermost loop.
  struct Linear {
    int64_t slope, offset;
  };
  std::optional<Linear> findLinear(Op op) const;
  /// The least and the most.
  std::pair<int64_t, int64_t> getRange(Linear linear) const;
  /// The offsets of a window as indices, if they are linear and need no clamping.
  std::optional<kernel::MixedSizes> findOffsets(mlir::ValueRange starts, mlir::Value tensor,
                                                llvm::ArrayRef<int64_t> window, bool isWritten);
  Made loop(Op op), scan(Op op);

  mlir::func::FuncOp function;
  Emitter e;
  kernel::Tensors t;
  /// The values whose types were unsigned.
  llvm::DenseSet<mlir::Value> unsigneds;
  llvm::DenseMap<mlir::Value, Linear> linears;
  struct Counter {
    mlir::Value index;
    int64_t first = 0, last = 0;
  } counter;
  bool hasRefused = false;
};

inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  return kernel::getShape(value.getType());
}

} // namespace kernelfuse::import::hlo
