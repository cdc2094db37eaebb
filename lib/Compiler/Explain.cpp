// Describes a plan to the author of its program: by source line, what fused and how it runs.

#include "Explain.h"

#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"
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
static std::string describeLines(Location loc) {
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

namespace {
/// Bytes, as a sum of products of the dynamic sizes, which are named n0, n1 and so on.
class Traffic {
public:
  void add(plan::FusedOp fused, int64_t bytes, function_ref<bool(size_t)> spans, ValueRange per) {
    std::string factors;
    for (auto [d, size] : llvm::enumerate(fused.getSizes())) {
      std::optional<int64_t> known = getConstantIntValue(size);
      int64_t divisor = per.empty() ? 1 : getConstantIntValue(per[d]).value_or(1);
      if (spans(d) && known)
        bytes *= llvm::divideCeilSigned(*known, divisor);
      else if (spans(d))
        factors += concatenate("*n", d, divisor > 1 ? concatenate("/", divisor) : "");
    }
    terms[factors] += bytes;
  }
  std::string describe() const {
    SmallVector<std::string> parts;
    for (const auto &[factors, bytes] : llvm::reverse(terms))
      parts.push_back(std::to_string(bytes) + factors);
    return parts.empty() ? "0" : llvm::join(parts, " + ");
  }

private:
  std::map<std::string, int64_t> terms;
};
} // namespace

static std::string describeTraffic(plan::FusedOp fused) {
  plan::Phases phases(fused);
  plan::Operations ops(llvm::make_pointer_range(*fused.getBody()));
  if (fused.getSchedule() && fused.getSchedule()->getKind() == plan::ScheduleKind::Walk) {
    ops.clear();
    for (const plan::Operations &sweep : phases.getSweeps())
      ops.append(sweep);
  }
  Traffic reads, writes;
  bool isExact = true;
  for (Operation *op : ops) {
    std::optional<plan::View> view = plan::getView(op);
    if (!plan::isLoad(op) && !plan::isStore(op))
      continue;
    isExact &= view && view->bounds.empty();
    bool loads = plan::isLoad(op);
    (loads ? reads : writes)
        .add(
            fused, getByteSize((loads ? op->getResult(0) : op->getOperand(0)).getType()),
            [&](size_t d) {
              if (view)
                return !plan::isConstantZero(view->strides[d].get());
              return !phases.isPerLine(op) || !llvm::is_contained(fused.getAxes(), d);
            },
            isa<plan::StoreOp>(op) ? ValueRange(cast<plan::StoreOp>(op).getPer()) : ValueRange());
  }
  return concatenate(isExact ? "" : "at most ", reads.describe(), " bytes read and ",
                     writes.describe(), " written");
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
          : concatenate(", looping over ",
                        llvm::join(sizes.slice(fused.getDealt(), fused.getSerial().size()), " x "),
                        fused.getDealt() ? " in parts" : ""),
      tile.blocks > 1 ? concatenate(", clusters of ", tile.blocks) : "", ", tiles of ",
      tile.getLines(), " x ", tile.getLength());
}

static std::string describeLayout(plan::FusedOp fused) {
  plan::Layout layout = plan::Layout::get(fused.getLayoutAttr());
  plan::Loop loop(fused, layout.staged);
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
                     fused.getOps<plan::OnlyIfOp>().empty()
                         ? ""
                         : ", idle if it has run in chunks and their check has passed",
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

static plan::FusedOp getRegion(plan::LaunchOp launch, const SymbolTable &symbols) {
  return *symbols.lookup<func::FuncOp>(launch.getKernel()).getOps<plan::FusedOp>().begin();
}

static std::optional<StringRef> findForm(plan::StepOp step, const SymbolTable &symbols) {
  for (plan::VariantOp variant : step.getOps<plan::VariantOp>())
    for (plan::LaunchOp launch : variant.getOps<plan::LaunchOp>())
      return getRegion(launch, symbols).getForm();
  return std::nullopt;
}

static std::string describeLaunch(plan::LaunchOp launch, const SymbolTable &symbols) {
  plan::FusedOp fused = getRegion(launch, symbols);
  SmallVector<std::string> sizes;
  for (auto [d, size] : llvm::enumerate(fused.getSizes())) {
    std::optional<int64_t> known = getConstantIntValue(size);
    sizes.push_back(known ? std::to_string(*known) : "n" + std::to_string(d));
  }
  return concatenate(launch.getKernel().str(), ": ", plan::getName(launch.getSchedule()), " over [",
                     llvm::join(sizes, ", "), "], ",
                     fused.isLoop() ? describeLayout(fused) : describeTiles(fused, sizes), "; ",
                     describeTraffic(fused), "; ",
                     ParameterLayout(launch.getKernelParameterTypes()).getBytes(),
                     " parameter bytes",
                     launch.getRow().empty()
                         ? ""
                         : concatenate(", and ", launch.getRow().size(), " values in a table"));
}

std::string explainSplit(func::FuncOp program, func::FuncOp forward, func::FuncOp backward) {
  unsigned arguments = program.getNumArguments(), results = forward.getNumResults();
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << "'" << backward.getName() << "' takes the " << arguments << " argument(s) and the "
         << results << " result(s) of '" << forward.getName() << "', and then "
         << backward.getNumArguments() - arguments - results << " cotangent(s).\n";
  for (BlockArgument value : backward.getArguments().take_front(arguments + results)) {
    unsigned number = value.getArgNumber();
    if (!isa<TensorType>(value.getType()) || backward.getArgAttr(number, kernel::unreadAttrName))
      continue;
    stream << "  reads " << (number < arguments ? "argument " : "result ")
           << (number < arguments ? number : number - arguments) << ", a " << value.getType();
    if (number >= arguments + program.getNumResults())
      stream << ", which is kept from " << describeLines(value.getLoc());
    stream << "\n";
  }
  if (auto again = backward->getAttrOfType<LocationAttr>(kernel::recomputesAttrName))
    stream << "  recomputes " << describeLines(again) << "\n";
  return text;
}

std::string explainPlan(plan::ProgramOp program, const SymbolTable &symbols) {
  SmallVector<plan::StepOp> steps;
  program.walk([&](plan::StepOp step) { steps.push_back(step); });
  std::string text =
      concatenate("'", program.getName().str(), "' runs in ", steps.size(),
                  " step(s). Each takes the first variant that suits what is bound.\n");
  for (auto [number, step] : llvm::enumerate(steps)) {
    text += concatenate("step ", number, " fuses ", describeLines(step.getLoc()), "\n");
    if (auto batch = dyn_cast<plan::BatchOp>(step->getParentOp()))
      text += concatenate(
          "  a batch of ", batch.getMembers(),
          " members, which share the launches of a variant; bytes are for each member\n");
    if (StringAttr reason = step.getReasonAttr())
      text += concatenate("  not fused with an earlier step: ", reason.str(), "\n");
    if (std::optional<StringRef> form = findForm(step, symbols))
      text += concatenate("  ", form->str(), "\n");
    for (plan::VariantOp variant : step.getOps<plan::VariantOp>()) {
      if (variant.getBody()->empty())
        text += "  variant with no launch, if the result is bound in place\n";
      for (plan::LaunchOp launch : variant.getOps<plan::LaunchOp>())
        text += concatenate(launch->getPrevNode() ? "     then " : "  variant ",
                            describeLaunch(launch, symbols), "\n");
    }
  }
  return text;
}

} // namespace kernelfuse
