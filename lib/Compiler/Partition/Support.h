// Which ops of another compiler's module can be part of a program.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace kernelfuse::partition {

enum class Role : uint8_t {
  /// It stays where it is.
  Foreign,
  /// It costs nothing, so it stays, and each program that needs it gets a copy.
  Copied,
  /// It may join a program, but is no reason for one.
  Passive,
  Work
};

struct Verdict {
  Role role = Role::Foreign;
  /// Why a foreign op is so, if it works on tensors.
  std::string reason;
  /// Whether it asserts something, and so keeps its order with other effects.
  bool asserts = false;
  /// With those of its regions and its callees.
  int64_t operations = 1;
};

class Support {
public:
  explicit Support(mlir::ModuleOp module) : symbols(module) {}

  /// The ops that define its operands must have been judged.
  const Verdict &judge(mlir::Operation *op);
  bool isCopied(mlir::Value value) const { return copySizes.contains(value.getDefiningOp()); }
  /// For the whole of a function, as if it were called.
  const Verdict &judge(mlir::func::FuncOp function);
  /// The copied ops that an op uses, each after those that it uses, and the other values that all
  /// those use.
  void collect(mlir::Operation *op, llvm::SetVector<mlir::Operation *> &copies,
               llvm::SetVector<mlir::Value> &inputs) const;
  /// Forgets it too, as another op may get its address.
  void erase(mlir::Operation *op);
  std::string nameProgram(mlir::func::FuncOp caller);

  mlir::SymbolTable symbols;

private:
  Verdict decide(mlir::Operation *op);
  Verdict tryAlone(mlir::Operation *op);

  std::map<mlir::Operation *, Verdict> verdicts;
  /// For each copied op, the ops that a copy of it takes.
  llvm::DenseMap<mlir::Operation *, int> copySizes;
  int64_t callDepth = 0, programs = 0;
};

/// The symbols that the ops name, and those that they name.
llvm::SmallVector<mlir::Operation *> listSymbols(llvm::ArrayRef<mlir::Operation *> ops,
                                                 const mlir::SymbolTable &from);
/// Adds to `to` private copies of those of one op.
void copySymbols(mlir::Operation *op, const mlir::SymbolTable &from, mlir::ModuleOp to);

} // namespace kernelfuse::partition
