// The terms in which an op says what it means. KernelInterfaces.td has the questions.
#pragma once

#include "kernelfuse/Dialect/Kernel/IR/KernelEnums.h"
#include "kernelfuse/Emit/Emitter.h"

#include "mlir/IR/AffineMap.h"

namespace kernelfuse::kernel {

class Differentiation;

/// Sizes, or indices. A symbol is a value that the host knows, and a dimension is an index.
using Exprs = llvm::SmallVector<mlir::AffineExpr, 4>;

inline bool isUnit(mlir::AffineExpr size) { return size == 1; }

/// The symbolic sizes of a program's tensors.
class Sizes {
public:
  virtual ~Sizes() = default;

  /// Sizes that are required to be equal are the same expression.
  virtual Exprs getSizes(mlir::Value tensor) = 0;
  /// An offset, size, stride or padding of a view.
  virtual mlir::AffineExpr getExpr(mlir::OpFoldResult index) = 0;
  virtual mlir::AffineExpr getConstant(int64_t value) = 0;
  virtual Int onHost(mlir::AffineExpr expr) = 0;
  /// Infers the sizes of a block's tensors, from those of its arguments.
  virtual void inferBlock(mlir::Block &block, llvm::ArrayRef<Exprs> arguments) = 0;

  // Each of these is checked when arguments are bound. A `{}` in the message shows the next size.
  virtual void require(Int condition, const llvm::Twine &message,
                       llvm::ArrayRef<mlir::AffineExpr> shown) = 0;
  virtual void requireEqual(mlir::AffineExpr one, mlir::AffineExpr other,
                            const llvm::Twine &message) = 0;
  /// Checks the limit on elements, unless one of `counted` has the same shape.
  virtual void requireCountable(llvm::ArrayRef<mlir::AffineExpr> shape,
                                mlir::ValueRange counted) = 0;

  Exprs getExprs(llvm::ArrayRef<mlir::OpFoldResult> indices);
  /// The shape to which the operands broadcast. `indexed` is an operand's number, and one of its
  /// dimensions that takes no part.
  Exprs broadcast(mlir::ValueRange operands,
                  std::optional<std::pair<size_t, size_t>> indexed = std::nullopt);
};

/// One element of a value. The value is a tensor, a scalar of the program, or a scalar in a map's
/// body, which counts as a tensor of the map's shape.
struct Element {
  mlir::Value value;
  /// One for each dimension, in terms of the dimensions of a loop nest, and of further ones that
  /// stand for indices which are data. They are 0 where the size is 1.
  mlir::AffineMap indices;
  /// Whether the indices may be out of range, as under padding. The element is then unused.
  bool unchecked = false;

  using Key = std::tuple<mlir::Value, mlir::AffineMap, char>;
  Key getKey() const { return {value, indices, unchecked}; }
  llvm::ArrayRef<mlir::AffineExpr> getIndices() const { return indices.getResults(); }
  unsigned getResultNumber() const { return llvm::cast<mlir::OpResult>(value).getResultNumber(); }
};
using Elements = llvm::SmallVector<Element, 4>;

/// Names elements.
class Indexing {
public:
  explicit Indexing(Sizes &sizes) : sizes(sizes) {}
  virtual ~Indexing() = default;

  /// The element of `value` that broadcasts to `indices`.
  virtual Element at(mlir::Value value, llvm::ArrayRef<mlir::AffineExpr> indices,
                     bool unchecked = false) = 0;
  /// A dimension that stands for the value of an integer element.
  virtual mlir::AffineExpr getDataIndex(const Element &element) = 0;

  /// The element of each value that broadcasts to `element`.
  Elements atSameIndices(mlir::ValueRange values, const Element &element);

  Sizes &sizes;
};

/// What a view does with its operands' elements.
struct Placement {
  enum Kind {
    /// It can only be applied where its result is read.
    None,
    /// It changes only the type.
    Renames,
    // Reshapes. Merging dimensions is linear for a store, and splitting them for a load.
    Merges,
    Splits,
    /// It joins a few components of known sizes.
    Joins,
    /// It joins larger parts.
    Appends,
    /// It takes some elements, in their order.
    Selects
  };
  Kind kind = None;
  /// For a selection: whether it takes one index of some dimension, and one or all of each.
  bool dropsDimension = false, takesOneOrAll = false;
};

/// Where one element goes. Nothing is stored unless `condition` holds, all of `zeros` are 0 and, if
/// the indices are `unchecked`, they are in range.
struct Destination {
  Exprs indices, zeros;
  bool unchecked = false;
  mlir::Value condition;
  /// What combines it with the element that is there.
  std::optional<Combiner> combiner;
};

/// The shape that a collective runs over, and the axes along which it combines elements.
struct Domain {
  Exprs sizes;
  llvm::SmallVector<int64_t> axes;
};

/// What a collective makes at one element: a value for each result, which belongs at the same
/// indices, or else one value and its destination.
struct Outcome {
  Values values;
  std::optional<Destination> destination;
};

/// Emits the code of one element.
class ElementBuilder {
public:
  ElementBuilder(Emitter &e, Indexing &indexing) : e(e), indexing(indexing) {}
  virtual ~ElementBuilder() = default;

  virtual Int emitIndex(mlir::AffineExpr index) = 0;
  /// Whether `0 <= index < size` for each pair.
  virtual Int isInRange(llvm::ArrayRef<mlir::AffineExpr> indices,
                        llvm::ArrayRef<mlir::AffineExpr> sizes) = 0;
  /// Gives an element a value, so that it can serve as an index.
  virtual void define(const Element &element, mlir::Value value) = 0;

  // These work along the axes of the op's domain.
  virtual Values scan(mlir::Region &combiner, mlir::ValueRange inputs, mlir::ValueRange init,
                      bool exclusive, bool reverse) = 0;
  virtual Values reduce(mlir::Region &combiner, mlir::ValueRange inputs, mlir::ValueRange identity,
                        bool commutes) = 0;
  /// The number of earlier elements for which the condition holds.
  virtual Int countBefore(Int condition) = 0;

  Emitter &e;
  Indexing &indexing;
};

} // namespace kernelfuse::kernel
