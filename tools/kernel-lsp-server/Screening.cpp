// The server has no hook before it parses. So a thread reads the client's messages, follows each
// document, and hands on in place of one that is too deep an op whose parser gives the error.

#include "Screening.h"

#include "kernelfuse/Compiler/Nesting.h"

#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "llvm/Support/LSP/Transport.h"

#include <thread>
#include <unistd.h>

namespace json = llvm::json;
namespace lsp = llvm::lsp;

namespace kernelfuse::tools {
namespace {

/// Any op of it is the error that its string gives.
struct RefusalDialect : mlir::Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefusalDialect)
  explicit RefusalDialect(mlir::MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<RefusalDialect>()) {}
  static llvm::StringRef getDialectNamespace() { return "kernel_refusal"; }

  std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef) const override {
    return ParseOpHook(refuse);
  }
  static mlir::ParseResult refuse(mlir::OpAsmParser &parser, mlir::OperationState &) {
    std::string message;
    std::ignore = parser.parseOptionalString(&message);
    return mlir::emitError(parser.getEncodedSourceLoc(parser.getNameLoc()), message);
  }
};

class Screen {
public:
  void rewrite(json::Object &message);

private:
  std::string screen(const std::string &text) const;

  llvm::StringMap<std::string> documents;
  mlir::DialectRegistry none;
};
} // namespace

std::string Screen::screen(const std::string &text) const {
  Status depth = checkNesting(text, "", none);
  if (depth.ok())
    return text;
  const Message &error = depth.getMessages().front();
  return concatenate(std::string(std::max(error.place.line, 1U) - 1, '\n'),
                     "kernel_refusal.error \"", error.text, "\"");
}

void Screen::rewrite(json::Object &message) {
  json::Object *parameters = message.getObject("params"),
               *document = parameters ? parameters->getObject("textDocument") : nullptr;
  if (!document)
    return;
  llvm::StringRef method = message.getString("method").value_or(""),
                  uri = document->getString("uri").value_or("");
  if (method == "textDocument/didClose")
    documents.erase(uri);
  if (std::optional<llvm::StringRef> text = document->getString("text");
      text && method == "textDocument/didOpen")
    (*document)["text"] = screen(documents[uri] = text->str());
  std::vector<lsp::TextDocumentContentChangeEvent> changes;
  json::Path::Root root;
  if (json::Value *given = parameters->get("contentChanges");
      given && fromJSON(*given, changes, root)) {
    std::string &text = documents[uri];
    if (succeeded(lsp::TextDocumentContentChangeEvent::applyTo(changes, text)))
      *given = json::Array{json::Object{{"text", screen(json::fixUTF8(text))}}};
  }
}

static void forward(FILE *from, FILE *to, bool isDelimited) {
  lsp::JSONTransportInputOverFile input(from, isDelimited ? lsp::JSONStreamStyle::Delimited
                                                          : lsp::JSONStreamStyle::Standard);
  Screen screen;
  while (!input.isEndOfInput() && !input.hasError()) {
    std::string text;
    if (failed(input.readMessage(text)))
      continue;
    llvm::Expected<json::Value> message = json::parse(text);
    if (message && message->getAsObject()) {
      screen.rewrite(*message->getAsObject());
      text = llvm::formatv("{0}", *message);
    }
    llvm::consumeError(message.takeError());
    text = isDelimited ? concatenate(text, "\n// -----\n")
                       : concatenate("Content-Length: ", text.size(), "\r\n\r\n", text);
    std::fwrite(text.data(), 1, text.size(), to);
    std::fflush(to);
  }
  std::fclose(to);
}

bool screenDocuments(llvm::ArrayRef<char *> flags, mlir::DialectRegistry &registry) {
  registry.insert<RefusalDialect>();
  bool isDelimited = llvm::any_of(flags, [](llvm::StringRef flag) {
    return flag.ends_with("-lit-test") || flag.ends_with("delimited");
  });
  std::array<int, 2> ends{};
  FILE *client = fdopen(dup(STDIN_FILENO), "rb");
  if (!client || pipe(ends.data()) != 0 || dup2(ends[0], STDIN_FILENO) < 0) {
    std::perror("error: cannot read standard input");
    return false;
  }
  std::thread(forward, client, fdopen(ends[1], "wb"), isDelimited).detach();
  return true;
}

} // namespace kernelfuse::tools
