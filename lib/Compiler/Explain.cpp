// Describes a plan to the author of its program: by source line, what fused and how it runs.

#include "Explain.h"

#include "KernelView.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"

#include <map>

using namespace mlir;

namespace kernelfuse {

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

static SmallVector<plan::DispatchOp> listDispatches(plan::ProgramOp program) {
  SmallVector<plan::DispatchOp> dispatches;
  program.walk([&](plan::DispatchOp dispatch) { dispatches.push_back(dispatch); });
  return dispatches;
}

static std::string describeForm(const KernelView &kernel) {
  std::optional<StringRef> form = kernel.fused.getForm();
  return form ? concatenate("  ", form->str(), "\n") : "";
}

std::string explainPlan(plan::ProgramOp program, const SymbolTable &symbols) {
  SmallVector<plan::DispatchOp> dispatches = listDispatches(program);
  std::string text =
      concatenate("'", program.getName().str(), "' runs in ", dispatches.size(),
                  " dispatch(es). Each takes the first variant that suits what is bound.\n");
  for (auto [number, dispatch] : llvm::enumerate(dispatches)) {
    text += concatenate("dispatch ", number, " fuses ", describeLines(dispatch.getLoc()), "\n");
    if (auto batch = dyn_cast<plan::BatchOp>(dispatch->getParentOp()))
      text += concatenate(
          "  a batch of ", batch.getMembers(),
          " members, which share the launches of a variant; bytes are for each member\n");
    if (StringAttr reason = dispatch.getReasonAttr())
      text += concatenate("  not fused with an earlier dispatch: ", reason.str(), "\n");
    bool isFirst = true;
    for (plan::VariantOp variant : dispatch.getOps<plan::VariantOp>()) {
      if (variant.getBody()->empty())
        text += "  variant with no launch, if the result is bound in place\n";
      for (plan::LaunchOp launch : variant.getOps<plan::LaunchOp>()) {
        KernelView kernel(launch, symbols);
        text += std::exchange(isFirst, false) ? describeForm(kernel) : "";
        text += concatenate(launch->getPrevNode() ? "     then " : "  variant ",
                            launch.getKernel().str(), ": ", kernel.describe(), "\n");
      }
    }
  }
  return text;
}

namespace {
/// The kernels of one call, and the temporaries that they hand to one another.
class Call {
public:
  Call(plan::ProgramOp program, const SymbolTable &symbols, std::span<const ChosenLaunch> launches);
  std::string describeStored(size_t writer) const;

  std::vector<KernelView> kernels;

private:
  bool isVerdict(Operation *store, size_t writer) const;
  std::optional<size_t> findLastWriter(size_t reader) const;
  std::string findReason(Operation *store, size_t writer, size_t reader) const;

  DenseMap<Value, SmallVector<size_t>> readers;
  DenseMap<Value, size_t> writers;
};
} // namespace

Call::Call(plan::ProgramOp program, const SymbolTable &symbols,
           std::span<const ChosenLaunch> launches) {
  SmallVector<plan::DispatchOp> dispatches = listDispatches(program);
  for (const ChosenLaunch &chosen : launches) {
    plan::VariantOp variant =
        *std::next(dispatches[chosen.dispatch].getOps<plan::VariantOp>().begin(), chosen.variant);
    const KernelView &kernel =
        kernels.emplace_back(*std::next(variant.getOps<plan::LaunchOp>().begin(), chosen.launch),
                             symbols, chosen.values);
    for (Operation &op : *kernel.fused.getBody())
      for (Value buffer :
           plan::isLoad(&op) || plan::isStore(&op) ? kernel.getBuffers(&op) : Values()) {
        if (plan::isLoad(&op))
          readers[buffer].push_back(kernels.size() - 1);
        else
          writers[buffer] = kernels.size() - 1;
      }
  }
}

std::optional<size_t> Call::findLastWriter(size_t reader) const {
  std::optional<size_t> last;
  for (Operation &op : *kernels[reader].fused.getBody())
    for (Value buffer : plan::isLoad(&op) ? kernels[reader].getBuffers(&op) : Values())
      if (size_t writer = writers.lookup_or(buffer, reader); writer < reader)
        last = std::max(last, std::optional(writer));
  return last;
}

/// Whether it is the one word of a check, which a loop's `plan.only_if` reads.
bool Call::isVerdict(Operation *store, size_t writer) const {
  Value buffer = kernels[writer].getBuffers(store).front();
  return llvm::any_of(readers.lookup(buffer), [&](size_t reader) {
    const KernelView &to = kernels[reader];
    return !to.fused.getOps<plan::OnlyIfOp>().empty() &&
           llvm::any_of(to.fused.getOps<plan::GatherOp>(), [&](plan::GatherOp gather) {
             return to.loop->getDims(gather.getResult()) == 0 &&
                    to.getBuffers(gather).front() == buffer;
           });
  });
}

/// Fusion tries to join a reader to the last of the kernels that it needs, and notes why it could
/// not.
std::string Call::findReason(Operation *store, size_t writer, size_t reader) const {
  const KernelView &from = kernels[writer], &to = kernels[reader];
  auto dispatch = to.launch->getParentOfType<plan::DispatchOp>();
  if (from.loop && llvm::is_contained(from.loop->keeps, store))
    return "the gradient starts again from these states";
  if (dispatch->isAncestor(from.launch))
    return "the lines are too long for one block to go over them again";
  if (isVerdict(store, writer))
    return "that runs the loop again, in order, only if this check fails";
  if (size_t last = findLastWriter(reader).value_or(writer); !to.loop && last > writer)
    return concatenate("that also needs what ", kernels[last].launch.getKernel().str(), " makes");
  if (StringAttr reason = dispatch.getReasonAttr())
    return reason.str();
  if (to.loop && !from.loop && plan::Phases(from.fused).getCollectives().empty())
    return "it has several users, and computing it again for each would cost more";
  return to.loop ? "a loop cannot join the kernel that makes its input"
                 : "that needs all of it before it can start";
}

std::string Call::describeStored(size_t writer) const {
  const KernelView &kernel = kernels[writer];
  llvm::MapVector<std::string, plan::Operations, std::map<std::string, unsigned>> stores;
  for (Operation &op : *kernel.fused.getBody()) {
    Values buffers = plan::isStore(&op) ? kernel.getBuffers(&op) : Values();
    if (buffers.empty() || !buffers.front().getDefiningOp<plan::TemporaryOp>())
      continue;
    SmallVector<size_t> own = readers.lookup(buffers.front());
    if (auto *reader = llvm::upper_bound(own, writer); reader != own.end())
      stores[concatenate(" for ", kernels[*reader].launch.getKernel().str(), ", as ",
                         findReason(&op, writer, *reader))]
          .push_back(&op);
  }
  std::string text;
  for (const auto &[why, ops] : stores)
    text += concatenate(kernel.addsToBins(ops.front()) ? "    adds " : "    stores ",
                        kernel.describeBytes(ops), " bytes", why, "\n");
  return text;
}

std::string explainCall(plan::ProgramOp program, const SymbolTable &symbols,
                        std::span<const ChosenLaunch> launches) {
  Call call(program, symbols, launches);
  std::string text;
  size_t dispatches = 0;
  for (auto [number, kernel, chosen] : llvm::enumerate(call.kernels, launches)) {
    if (number == 0 || launches[number - 1].dispatch != chosen.dispatch)
      text +=
          concatenate("dispatch ", dispatches++, " fuses ",
                      describeLines(kernel.launch->getParentOfType<plan::DispatchOp>().getLoc()),
                      "\n", describeForm(kernel));
    if (chosen.members > 1)
      text += concatenate("  a batch of ", chosen.members,
                          " members; sizes and bytes are the first one's\n");
    text += concatenate("  ", kernel.launch.getKernel().str(), ": ", kernel.describe(), "\n",
                        call.describeStored(number));
  }
  return concatenate("'", program.getName().str(), "' runs in ", dispatches,
                     " dispatch(es). These operands take ", launches.size(), " launch(es).\n",
                     text);
}

} // namespace kernelfuse
