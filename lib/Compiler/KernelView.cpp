// Describes one launch: its sizes, its schedule and the bytes that it moves.

#include "KernelView.h"

#include "kernelfuse/Dialect/Plan/IR/CpuGrid.h"
#include "kernelfuse/Dialect/Plan/IR/LoopTile.h"
#include "kernelfuse/Support/Status.h"
#include "kernelfuse/Target/ParameterLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <map>
#include <set>

using namespace mlir;

namespace kernelfuse {

/// As in `model.mlir:3-5,9`.
std::string describeLines(Location loc) {
  std::map<StringRef, std::set<unsigned>> files;
  loc->walk([&](Location part) {
    if (auto place = dyn_cast<FileLineColLoc>(part))
      files[place.getFilename()].insert(place.getLine());
    return WalkResult::advance();
  });
  constexpr int maxRanges = 16;
  SmallVector<std::string> parts;
  for (const auto &[file, lines] : files) {
    std::string &text = parts.emplace_back(file);
    int ranges = 0;
    for (auto [number, line] : llvm::enumerate(lines)) {
      bool starts = !lines.contains(line - 1);
      ranges += starts;
      if (ranges > maxRanges) {
        text += concatenate(" and ", lines.size() - number, " more lines");
        break;
      }
      if (starts)
        text += (number == 0 ? ":" : ",") + std::to_string(line);
      else if (!lines.contains(line + 1))
        text += "-" + std::to_string(line);
    }
  }
  return llvm::join(parts, " ");
}

KernelView::KernelView(plan::LaunchOp launch, const SymbolTable &symbols, ArrayRef<int64_t> values)
    : launch(launch) {
  auto kernel = symbols.lookup<func::FuncOp>(launch.getKernel());
  fused = *kernel.getOps<plan::FusedOp>().begin();
  auto inside =
      llvm::to_vector_of<Value>(kernel.getArguments().take_back(launch.getParameters().size()));
  for (plan::ReadTableOp read : kernel.getOps<plan::ReadTableOp>())
    llvm::append_range(inside, read.getRow());
  for (auto [own, host] :
       llvm::zip_equal(inside, llvm::concat<Value>(launch.getParameters(), launch.getRow())))
    onHost[own] = host;
  for (auto [own, value] : llvm::zip(inside, values))
    known[own] = value;
  if (fused.isLoop())
    loop.emplace(fused, fused.getLayout() ? plan::Layout::get(fused.getLayoutAttr()).staging
                                          : plan::Staging::None);
}

std::optional<int64_t> KernelView::find(Value value) const {
  auto found = known.find(value);
  return found != known.end() ? found->second : getConstantIntValue(value);
}

Values KernelView::getBuffers(Operation *access) const {
  std::optional<plan::View> view = plan::getView(access);
  Value address = onHost.lookup(view ? view->address->get() : plan::getIndexed(access)->address);
  if (!address)
    return {};
  auto own = dyn_cast<BlockArgument>(plan::getBuffer(address));
  if (!own)
    return {plan::getBuffer(address)};
  Values buffers;
  ValueRange all = cast<plan::BatchOp>(own.getOwner()->getParentOp()).getValues();
  for (size_t at = own.getArgNumber(); at < all.size(); at += own.getOwner()->getNumArguments())
    buffers.push_back(plan::getBuffer(all[at]));
  return buffers;
}

bool KernelView::addsToBins(Operation *access) const {
  auto store = dyn_cast<plan::StoreOp>(access);
  return store && store.getBins() && find(store.getBins()).value_or(0) != 0;
}

std::string KernelView::describeBytes(ArrayRef<Operation *> accesses) const {
  plan::Phases phases(fused);
  // By the dynamic sizes that multiply them.
  std::map<std::string, int64_t> terms;
  for (Operation *op : accesses) {
    std::optional<plan::View> view = plan::getView(op);
    int64_t bytes =
        getByteSize((plan::isLoad(op) ? op->getResult(0) : op->getOperand(0)).getType());
    auto store = dyn_cast<plan::StoreOp>(op);
    bytes = addsToBins(op) ? 8 : bytes;
    bool startsStretch =
        llvm::any_of(op->getUsers(), llvm::IsaPred<plan::CarryOp>) && loop->interval > 0;
    std::string factors;
    for (auto [d, size] : llvm::enumerate(fused.getSizes())) {
      if (view   ? find(view->strides[d].get()) == 0
          : loop ? (loop->getDims(op) >> d & 1) == 0
                 : phases.isPerLine(op) && llvm::is_contained(fused.getAxes(), d))
        continue;
      int64_t divisor = store && !store.getPer().empty() ? find(store.getPer()[d]).value_or(1)
                        : d == 0 && startsStretch        ? loop->interval
                                                         : 1;
      if (std::optional<int64_t> count = find(size))
        bytes *= llvm::divideCeilSigned(*count, divisor);
      else
        factors += concatenate("*n", d, divisor > 1 ? concatenate("/", divisor) : "");
    }
    terms[factors] += bytes;
  }
  SmallVector<std::string> parts;
  for (const auto &[factors, bytes] : llvm::reverse(terms))
    parts.push_back(std::to_string(bytes) + factors);
  return parts.empty() ? "0" : llvm::join(parts, " + ");
}

std::string KernelView::describeTraffic() const {
  plan::Operations ops(llvm::make_pointer_range(*fused.getBody()));
  if (fused.getSchedule() && fused.getSchedule()->getKind() == plan::ScheduleKind::Walk) {
    ops.clear();
    for (plan::Phases phases(fused); const plan::Operations &sweep : phases.getSweeps())
      ops.append(sweep);
  }
  if (fused.getCpuTile() && fused.getCpuTile()->getLevel() >= 0)
    ops = plan::Variance(fused).getOpsOfLevel(fused.getCpuTile()->getLevel());
  llvm::erase_if(ops, [](Operation *op) { return !plan::isLoad(op) && !plan::isStore(op); });
  bool isExact = llvm::all_of(ops, [](Operation *op) {
    std::optional<plan::View> view = plan::getView(op);
    return view && view->bounds.empty();
  });
  return concatenate(isExact ? "" : "at most ",
                     describeBytes(llvm::filter_to_vector(ops, plan::isLoad)), " bytes read and ",
                     describeBytes(llvm::filter_to_vector(ops, plan::isStore)), " written");
}

static std::string describeAccesses(plan::FusedOp fused, plan::Tile tile) {
  if (tile.staged)
    return "staged";
  std::set<plan::AccessMode> others;
  for (Operation &op : *fused.getBody())
    if (std::optional<plan::View> view = plan::getView(&op);
        view && view->access && !plan::isConstantZero(view->strides.getAsOperandRange().back()))
      others.insert(view->access.getMode());
  others.erase(plan::AccessMode::Vector);
  if (tile.vector)
    return others.empty()
               ? "packed"
               : (tile.peeled ? "" : "packed with ") +
                     llvm::join(llvm::map_range(others, plan::stringifyAccessMode), " and ");
  bool isContiguous = llvm::all_of(*fused.getBody(), [](Operation &op) {
    std::optional<plan::View> view = plan::getView(&op);
    return !view || getConstantIntValue(view->strides.getAsOperandRange().back());
  });
  return isContiguous ? "unaligned" : "any strides";
}

static std::string describeTiles(plan::FusedOp fused, ArrayRef<std::string> sizes) {
  plan::Tile tile = fused.getSchedule()->getTile();
  return concatenate(
      describeAccesses(fused, tile),
      fused.getSerial().empty()
          ? ""
          : concatenate(
                ", looping over ",
                llvm::join(sizes.slice(fused.getDistributed(), fused.getSerial().size()), " x "),
                fused.getDistributed() ? " in parts" : ""),
      tile.blocks > 1 ? concatenate(", clusters of ", tile.blocks) : "", ", tiles of ",
      tile.getLines(), " x ", tile.getLength());
}

static std::string describeLayout(const plan::Loop &loop) {
  plan::FusedOp fused = loop.fused;
  plan::Layout layout = plan::Layout::get(fused.getLayoutAttr());
  plan::LoopTile tile(loop, layout);
  auto extents = llvm::map_range(llvm::seq<int64_t>(std::ssize(layout.each)),
                                 [&](int64_t d) { return std::to_string(layout.getExtent(d)); });
  bool isPacked = llvm::any_of(*fused.getBody(), [](Operation &op) {
    std::optional<plan::View> view = plan::getView(&op);
    return view && view->hasMode(plan::AccessMode::Vector);
  });
  return concatenate(isPacked ? "packed" : "any strides", ", tiles of ", llvm::join(extents, " x "),
                     ", states in ", tile.holders.getBits(~plan::Dims{0}) + 1, " of ",
                     layout.threads, " threads",
                     loop.keeps.empty() ? ""
                                        : concatenate(", keeping them every ", loop.interval,
                                                      " steps for the gradient"),
                     loop.replayed.empty()
                         ? ""
                         : concatenate(", recomputing ", loop.interval, " steps at a time ",
                                       tile.hasStashOnChip()
                                           ? "on chip"
                                           : "in scratch memory, as shared memory is too small"));
}

static std::string describeCpuTile(plan::FusedOp fused) {
  plan::Variance variance(fused);
  plan::CpuTileAttr tile = fused.getCpuTileAttr();
  int64_t staged = llvm::count_if(*fused.getBody(), [&](Operation &op) {
    return plan::getView(&op) &&
           plan::getReach(variance, &op, tile.getLanes()) == plan::Reach::Staged;
  });
  return concatenate(tile.getLanes() < 0
                         ? "scalar"
                         : concatenate(tile.getWidth(), " lanes along dimension ", tile.getLanes()),
                     staged > 0 ? concatenate(", copying ", staged, " view(s) by blocks") : "",
                     tile.getLevel() < 0 ? ""
                     : tile.getLevel() < variance.levelCount
                         ? ", totalling chunks of each line"
                         : ", from the totals of each line's chunks");
}

std::string KernelView::describe() const {
  SmallVector<std::string> sizes;
  for (auto [d, size] : llvm::enumerate(fused.getSizes())) {
    std::optional<int64_t> count = find(size);
    sizes.push_back(count ? std::to_string(*count) : "n" + std::to_string(d));
  }
  if (fused.getCpuTile())
    return concatenate(plan::getName(launch.getSchedule()), " over [", llvm::join(sizes, ", "),
                       "], ", describeCpuTile(fused), "; ", describeTraffic());
  return concatenate(
      plan::getName(launch.getSchedule()), " over [", llvm::join(sizes, ", "), "], ",
      loop ? describeLayout(*loop) : describeTiles(fused, sizes), "; ", describeTraffic(), "; ",
      ParameterLayout(launch.getKernelParameterTypes()).getBytes(), " parameter bytes",
      launch.getRow().empty()
          ? ""
          : concatenate(", and ", launch.getRow().size(), " values in a table"));
}

} // namespace kernelfuse
