// A program's operands and the sizes of its results, as JSON.

#include "Signature.h"

#include "Dependence.h"
#include "kernelfuse/Dialect/Kernel/IR/KernelOps.h"
#include "kernelfuse/Dialect/Kernel/Transforms/Derivatives.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

namespace kernelfuse {

static json::Object writeType(Type type) {
  Type element = getElementTypeOrSelf(type);
  json::Array shape;
  for (int64_t size : kernel::getShape(type))
    shape.push_back(ShapedType::isDynamic(size) ? json::Value(nullptr) : size);
  return json::Object{{"type", element.isIndex() ? "i64" : llvm::formatv("{0}", element).str()},
                      {"shape", std::move(shape)}};
}

/// The op's name, and then its numbers: those of earlier nodes, if it has operands.
static json::Array writeNode(Operation *op, const DenseMap<Value, size_t> &numbers) {
  if (auto size = dyn_cast<plan::SizeOp>(op))
    return json::Array{"size", size.getNumber(), size.getDimension()};
  if (auto scalar = dyn_cast<plan::ScalarOp>(op))
    return json::Array{"scalar", scalar.getNumber()};
  if (std::optional<int64_t> constant = getConstantIntValue(op->getResult(0)))
    return json::Array{"constant", *constant};
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  json::Array node{comparison ? stringifyEnum(comparison.getPredicate())
                              : op->getName().stripDialect()};
  for (Value operand : op->getOperands())
    node.push_back(numbers.lookup(operand));
  return node;
}

std::string writeSignature(func::FuncOp program, plan::ProgramOp described) {
  Block &body = *described.getBody();
  DenseSet<Value> needed;
  for (Operation &op : llvm::reverse(body))
    if (isa<plan::ResultOp>(op) || (op.getNumResults() == 1 && needed.contains(op.getResult(0))))
      needed.insert_range(op.getOperands());
  json::Array nodes, arguments, results;
  DenseMap<Value, size_t> numbers;
  for (Operation &op : body)
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0))) {
      numbers[op.getResult(0)] = nodes.size();
      nodes.push_back(writeNode(&op, numbers));
    }

  for (auto [number, type, alias] :
       llvm::enumerate(program.getArgumentTypes(), described.getAliases())) {
    json::Object argument = writeType(type);
    argument["scalar"] = !isa<TensorType>(type);
    argument["alias"] = alias;
    argument["unread"] = static_cast<bool>(program.getArgAttr(number, kernel::unreadAttrName));
    arguments.push_back(std::move(argument));
  }
  for (auto [type, dependence] :
       llvm::zip_equal(program.getResultTypes(), findDependences(program))) {
    json::Object result = writeType(type);
    result["sizes"] = json::Array();
    result["varies"] = json::Array(dependence.arguments);
    result["within"] = json::Array(dependence.within);
    results.push_back(std::move(result));
  }
  for (plan::ResultOp result : body.getOps<plan::ResultOp>())
    for (Value size : result.getNumber() < results.size() ? result.getSizes() : ValueRange())
      results[result.getNumber()].getAsObject()->getArray("sizes")->push_back(numbers.lookup(size));
  return llvm::formatv("{0}\n", json::Value(json::Object{{"arguments", std::move(arguments)},
                                                         {"results", std::move(results)},
                                                         {"nodes", std::move(nodes)}}));
}

} // namespace kernelfuse
