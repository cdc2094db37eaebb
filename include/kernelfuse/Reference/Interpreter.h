// The reference: runs a program op by op, in plain sequential loops. It shares no code with shape
// inference, fusion or the schedules, so it can judge them.
#pragma once

#include "kernelfuse/Runtime/Tensor.h"
#include "kernelfuse/Support/File.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kernelfuse::reference {

class Bodies;

class Interpreter {
public:
  /// Compiles the scalar code of a normalised program, which must outlive the interpreter.
  static mlir::FailureOr<std::unique_ptr<Interpreter>> create(mlir::func::FuncOp program,
                                                              llvm::ArrayRef<File> libraries);
  Interpreter(mlir::func::FuncOp program, std::unique_ptr<Bodies> bodies);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;
  ~Interpreter();

  /// The operands are in host memory, and have the program's types. All arguments are read before
  /// any result is written. It fails if a result is not of the shape that it computes.
  Status run(std::span<const Tensor> arguments, std::span<const Tensor> results) const;

private:
  mlir::func::FuncOp program;
  std::unique_ptr<Bodies> bodies;
};

} // namespace kernelfuse::reference
