// What linalg.transpose and linalg.broadcast mean.

#include "kernelfuse/Dialect/Kernel/IR/LinalgViews.h"
#include "Views.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace kernelfuse::kernel {

std::optional<SmallVector<int64_t>> getPlacedDimensions(Operation *op) {
  if (auto transpose = dyn_cast<linalg::TransposeOp>(op))
    return invertPermutationVector(transpose.getPermutation());
  auto broadcast = dyn_cast<linalg::BroadcastOp>(op);
  if (!broadcast)
    return std::nullopt;
  SmallVector<int64_t> kept;
  for (int64_t d = 0; d < broadcast.getInit().getType().getRank(); ++d)
    if (!llvm::is_contained(broadcast.getDimensions(), d))
      kept.push_back(d);
  return kept;
}

namespace {
template <typename Op>
struct Placed : IndexedOpInterface::ExternalModel<Placed<Op>, Op> {
  static Exprs inferSizes(Op op, Sizes &sizes) {
    Exprs result = sizes.getSizes(op.getInit());
    SmallVector<int64_t> placed = *getPlacedDimensions(op);
    for (auto [size, d] : llvm::zip(sizes.getSizes(op.getInput()), placed))
      sizes.requireEqual(size, result[d],
                         "a size of {} meets {} in dimension " + Twine(d) +
                             " of outs; they must be equal");
    return result;
  }
  Elements getSources(Operation *op, Indexing &indexing, const Element &element) const {
    auto from = llvm::map_to_vector<4>(*getPlacedDimensions(op),
                                       [&](int64_t d) { return element.getIndices()[d]; });
    return {indexing.at(op->getOperand(0), from, element.unchecked)};
  }
};
} // namespace

void registerLinalgViews(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    attachModel<linalg::TransposeOp, Placed<linalg::TransposeOp>>(context);
    attachModel<linalg::BroadcastOp, Placed<linalg::BroadcastOp>>(context);
  });
}

} // namespace kernelfuse::kernel
