// Decides whether strided views share bytes, so that interleaved views are not refused.

#include "kernelfuse/Runtime/Overlap.h"
#include "kernelfuse/Runtime/Operands.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace kernelfuse {

namespace {
using Wide = __int128;

/// The bytes `low + sum(stride * k)`, for `0 <= k <= count` of each stride.
struct Footprint {
  size_t operand = 0;
  Wide low = 0, high = 0;
  /// From each stride to its count, largest stride first.
  std::map<Wide, Wide, std::greater<>> strides;
  bool repeats = false;
};
} // namespace

static Footprint getFootprint(const Tensor &tensor, size_t operand) {
  Wide bytes = getByteSize(tensor.type);
  Footprint print{operand, reinterpret_cast<uintptr_t>(tensor.data), 0, {}, false};
  std::vector<std::pair<Wide, Wide>> terms{{1, bytes - 1}};
  for (size_t d = 0; d < tensor.shape.size(); ++d) {
    Wide stride = tensor.strides[d] * bytes, count = tensor.shape[d] - 1;
    print.low += std::min<Wide>(stride * count, 0);
    terms.emplace_back(stride < 0 ? -stride : stride, count);
  }
  std::ranges::sort(terms);
  Wide reach = 0;
  for (auto [stride, count] : terms) {
    if (count == 0)
      continue;
    print.repeats |= stride <= reach;
    reach += stride * count;
    if (stride != 0)
      print.strides[stride] += count;
  }
  print.high = print.low + reach;
  return print;
}

/// Whether the strides can sum to `target`, given that together they reach `reach`. Deciding that
/// is hard in general, so the answer is yes once `effort` is spent.
static bool canSum(std::span<const std::pair<Wide, Wide>> strides, Wide target, Wide reach,
                   int &effort) {
  if (strides.empty())
    return target == 0;
  auto [stride, count] = strides.front();
  Wide rest = reach - stride * count;
  Wide first = target > rest ? (target - rest + stride - 1) / stride : 0;
  for (Wide k = first; k <= count && k * stride <= target; ++k) {
    --effort;
    if (effort < 0 || canSum(strides.subspan(1), target - k * stride, rest, effort))
      return true;
  }
  return false;
}

/// Counting up from one view's lowest byte and down from the other's highest, they intersect if all
/// their strides together can cover the distance.
static bool intersect(const Footprint &one, const Footprint &other) {
  auto merged = one.strides;
  for (auto [stride, count] : other.strides)
    merged[stride] += count;
  std::vector<std::pair<Wide, Wide>> strides(merged.begin(), merged.end());
  int effort = 10'000;
  return canSum(strides, other.high - one.low, one.high - one.low + other.high - other.low, effort);
}

static bool isSameView(const Tensor &one, const Tensor &other) {
  if (one.data != other.data || one.shape != other.shape)
    return false;
  for (size_t d = 0; d < one.shape.size(); ++d)
    if (one.shape[d] > 1 && one.strides[d] != other.strides[d])
      return false;
  return true;
}

static Status checkPair(const format::PlanT &plan, std::span<const Tensor> operands,
                        const Footprint &one, const Footprint &other) {
  auto [first, second] = std::minmax(one.operand, other.operand);
  size_t arguments = plan.arguments.size();
  bool declared =
      first < arguments && plan.arguments[first]->alias == static_cast<int>(second - arguments);
  if ((declared && isSameView(operands[first], operands[second])) || !intersect(one, other))
    return {};
  return invalidInput(describeOperand(plan, second), " overlaps ", describeOperand(plan, first),
                      declared ? "; with kernel.alias they must be the identical view or disjoint"
                               : "; give it memory of its own, or declare kernel.alias");
}

Status checkOverlaps(const format::PlanT &plan, std::span<const Tensor> operands) {
  size_t arguments = plan.arguments.size();
  std::vector<Footprint> prints;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].isEmpty() || (i < arguments && plan.arguments[i]->scalar))
      continue;
    prints.push_back(getFootprint(operands[i], i));
    if (i >= arguments && prints.back().repeats)
      return invalidInput(describeOperand(plan, i),
                          " has strides that overlap its own elements; give it a packed layout");
  }
  std::ranges::sort(prints, {}, &Footprint::low);

  // Sweep upwards. Arguments may overlap each other freely, so they are kept apart from results.
  std::vector<const Footprint *> openArguments, openResults;
  for (const Footprint &print : prints) {
    bool isResult = print.operand >= arguments;
    for (auto *open : {&openResults, &openArguments}) {
      if (open == &openArguments && !isResult)
        continue;
      std::erase_if(*open, [&](const Footprint *earlier) { return earlier->high < print.low; });
      for (const Footprint *earlier : *open)
        KERNELFUSE_TRY(checkPair(plan, operands, *earlier, print));
    }
    (isResult ? openResults : openArguments).push_back(&print);
  }
  return {};
}

Status checkTemporaries(const format::PlanT &plan, std::span<const Tensor> operands,
                        const Tensor &temporaries) {
  Range taken = temporaries.getRange();
  for (size_t i = 0; i < operands.size(); ++i)
    if (Range range = operands[i].getRange();
        std::max(range.begin, taken.begin) < std::min(range.end, taken.end) &&
        intersect(getFootprint(operands[i], i), getFootprint(temporaries, 0)))
      return invalidInput(describeOperand(plan, i),
                          " overlaps the memory for temporaries; keep them apart");
  return {};
}

} // namespace kernelfuse
