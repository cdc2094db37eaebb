// Gives each access of a region its mode and its width. docs/architecture.md describes the modes.

#include "Modes.h"

#include "kernelfuse/Support/Hardware.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include <numeric>

using namespace mlir;

namespace kernelfuse::plan {

namespace {
/// It collects the bits that must all be 0 for the modes to be right.
class Chooser {
public:
  Chooser(FusedOp fused, Tile tile, Expectation *expected, Emitter &host)
      : fused(fused), tile(tile), expected(expected), host(host),
        width(tile.across ? tile.columns : tile.run), stray(host.i64(0)) {}

  AccessAttr choose(Operation *op, const View &view, const Phases &phases);
  void chooseRows(const Indexed &access);
  void chooseBounds(WithinOp within);
  Int getGuard(const Phases &phases);

private:
  AccessAttr create(AccessMode mode, int64_t elements, int64_t shift = 0) {
    return AccessAttr::get(host.getContext(), mode, static_cast<int>(elements),
                           static_cast<int>(shift), /*along=*/-1);
  }
  /// Requires vectors of so many elements to be aligned, if they start `before` the view's.
  void align(const View &view, int64_t elements, int64_t before, size_t contiguous);
  AccessAttr choosePeeled(const View &view);
  int64_t getExpectedShift(const View &view) const;
  bool assumeWholeVectors(LoadOp load);
  /// Null if the view is better moved in another way.
  AccessAttr chooseCovered(Operation *op, const View &view, const Phases &phases);

  FusedOp fused;
  Tile tile;
  Expectation *expected;
  Emitter &host;
  /// The neighbours along the last dimension that one thread holds.
  int width;
  Int stray;
  /// The view to which a peeled tile is aligned.
  std::optional<View> anchor;
};
} // namespace

static int64_t getMostElements(Type element) { return vectorBytes / getByteSize(element); }

void Chooser::align(const View &view, int64_t elements, int64_t before, size_t contiguous) {
  if (elements == 1)
    return;
  int64_t size = getByteSize(view.element);
  stray = ((host(view.address->get()) - before * size) & (elements * size - 1)) | stray;
  for (auto [d, stride] : llvm::enumerate(view.strides.getAsOperandRange()))
    if (d != contiguous)
      stray = (host(stride) & (elements - 1)) | stray;
}

int64_t Chooser::getExpectedShift(const View &view) const {
  std::optional<int64_t> address = expected ? expected->get(view.address->get()) : std::nullopt;
  return (address.value_or(0) / getByteSize(view.element)) &
         (std::min<int64_t>(width, getMostElements(view.element)) - 1);
}

/// Where an argument's rows are whole vectors, a vector that holds one of its elements is all in
/// it.
bool Chooser::assumeWholeVectors(LoadOp load) {
  auto address = getBuffer(load.getAddress()).getDefiningOp<AddressOp>();
  auto program = address ? cast<ProgramOp>(address->getParentOp()) : nullptr;
  if (!program || !expected || load.getAliased() || host.getBlock() != program.getBody() ||
      address.getNumber() >= program.getSignature().getNumInputs())
    return false;
  unsigned number = address.getNumber(),
           rank = cast<ShapedType>(program.getSignature().getInput(number)).getRank();
  if (rank == 0)
    return false;
  Int own = (host(address) & (width * getByteSize(load.getType()) - 1)) |
            (host(SizeOp::create(host, number, rank - 1)) & (width - 1)) |
            (host(StrideOp::create(host, number, rank - 1)) ^ 1);
  for (unsigned d = 0; d + 1 < rank; ++d)
    own = (host(StrideOp::create(host, number, d)) & (width - 1)) | own;
  if (expected->get(own) != 0)
    return false;
  stray = own | stray;
  return true;
}

AccessAttr Chooser::chooseCovered(Operation *op, const View &view, const Phases &phases) {
  constexpr int64_t widestStep = 3;
  size_t last = view.strides.size() - 1;
  Int stride = host(view.strides[last].get());
  int64_t step = expected ? expected->get(stride).value_or(0) : 0, shift = getExpectedShift(view);
  if (!isLoad(op) || !tile.movesRows() || step < 1 ||
      step > std::min<int64_t>(widestStep, width / 2) ||
      (step == 1 ? shift == 0 : phases.isReverse() || phases.allowsPartialVectors()) ||
      width > getMostElements(view.element) || !assumeWholeVectors(cast<LoadOp>(op)))
    return nullptr;
  stray = (stride ^ step) | stray;
  view.strides[last].set(host.i64(step));
  align(view, width, shift, last);
  return create(AccessMode::Covered, width, shift);
}

/// The lines of all peeled views start equally far past an aligned address.
AccessAttr Chooser::choosePeeled(const View &view) {
  if (view.isBroadcast() || !view.bounds.empty() ||
      (anchor && getExpectedShift(view) != getExpectedShift(*anchor)))
    return create(AccessMode::Single, 1);
  if (!anchor)
    anchor.emplace(view);
  auto getPlace = [&](const View &of) { return host(of.address->get()) / getByteSize(of.element); };
  int64_t elements = std::min<int64_t>(width, getMostElements(view.element));
  stray = ((getPlace(view) - getPlace(*anchor)) & (elements - 1)) | stray;
  for (auto [own, its] : llvm::zip(view.strides, anchor->strides))
    stray = ((host(own.get()) - host(its.get())) & (elements - 1)) | stray;
  return create(AccessMode::Peeled, elements);
}

AccessAttr Chooser::choose(Operation *op, const View &view, const Phases &phases) {
  int64_t most = getMostElements(view.element);
  if (tile.staged && isStaged(fused, view))
    return create(AccessMode::Staged, most);
  size_t last = view.strides.size() - 1, axis = fused.getAxes().front();
  std::optional<int64_t> step = host(view.strides[last].get()).getConstant();
  if (tile.turns() && phases.getCollectives().empty() && isLoad(op) && step != 0 && step != 1 &&
      view.bounds.empty() && host(view.strides[axis].get()).getConstant() == 1)
    return create(AccessMode::Transposed, most);
  if (!tile.vector)
    return create(AccessMode::Single, 1);
  if (ComponentAttr component = view.component) {
    int64_t chunk = component.getChunk();
    bool joins = chunk == component.getCount() && step != 0;
    int64_t elements = std::min(most, joins ? chunk * width : chunk);
    align(view, elements, component.getIndex() % chunk, last);
    return create(AccessMode::Vector, elements);
  }
  if (step == 1 && tile.peeled)
    return choosePeeled(view);
  if (AccessAttr covered = chooseCovered(op, view, phases))
    return covered;
  if (step == 1) {
    int64_t elements = std::min<int64_t>(width, most);
    int64_t shift = isLoad(op) ? getExpectedShift(view) : 0;
    align(view, elements, shift, last);
    return create(shift == 0 ? AccessMode::Vector : AccessMode::Shifted, elements, shift);
  }
  int64_t rows = std::gcd(std::gcd<int64_t>(tile.run, most),
                          host(fused.getSizes()[axis]).getConstant().value_or(0));
  if (step == 0 || rows == 1 || !tile.across || fused.getAxes().size() > 1 || phases.isReverse() ||
      llvm::any_of(view.bounds, [&](WithinOp bound) { return bound.getDimension() == axis; }) ||
      host(view.strides[axis].get()).getConstant() != 1)
    return create(AccessMode::Single, 1);
  align(view, rows, 0, axis);
  stray = (host(fused.getSizes()[axis]) & (rows - 1)) | stray;
  return create(AccessMode::Transposed, rows);
}

void Chooser::chooseRows(const Indexed &access) {
  if (!tile.movesRows() || access.row.empty())
    return;
  int64_t elements = std::min<int64_t>(width, getMostElements(access.element));
  stray = (host(access.row[0]) ^ 1) | (host(access.row[1]) & (elements - 1)) |
          (host(access.address) & (elements * getByteSize(access.element) - 1)) | stray;
}

void Chooser::chooseBounds(WithinOp within) {
  auto isWhole = [&](Value bound) {
    std::optional<int64_t> value = host(bound).getConstant();
    if (!value && expected)
      value = expected->get(bound);
    return value && *value % width == 0;
  };
  within.setWhole(tile.movesRows() && within.getDimension() + 1 == fused.getSizes().size() &&
                  llvm::all_of(within->getOperands(), isWhole));
  if (within.getWhole())
    stray = ((host(within.getFrom()) | host(within.getTo())) & (width - 1)) | stray;
}

Int Chooser::getGuard(const Phases &phases) {
  Int size = host(fused.getSizes().back());
  if (fused.foldsInLanes() && size.getConstant() > tile.columns * tile.columnLanes)
    return host.boolean(false);
  // No vector may hold both ends of a line.
  if (tile.peeled)
    return anchor ? stray.equals(0) & (size >= width) : host.boolean(false);
  if (!tile.vector || phases.allowsPartialVectors())
    return stray.equals(0);
  return stray.equals(0) & (size & (width - 1)).equals(0);
}

Int chooseModes(FusedOp fused, const Phases &phases, Tile tile, Expectation *expected,
                Emitter &host) {
  Chooser chooser(fused, tile, expected, host);
  for (Operation &op : *fused.getBody()) {
    if (std::optional<View> view = getView(&op))
      setAccess(&op, chooser.choose(&op, *view, phases));
    else if (std::optional<Indexed> access = getIndexed(&op))
      chooser.chooseRows(*access);
    else if (auto within = dyn_cast<WithinOp>(op))
      chooser.chooseBounds(within);
  }
  return chooser.getGuard(phases);
}

} // namespace kernelfuse::plan
