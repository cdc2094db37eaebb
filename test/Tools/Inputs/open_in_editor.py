"""Prints what an editor sends to open a file, change it, and leave."""

import json
import sys
from pathlib import Path

text = Path(sys.argv[1]).read_text()
document = {"uri": "file:///opened.mlir", "languageId": "mlir", "version": 1, "text": text}
change = {"textDocument": document | {"version": 2}, "contentChanges": [{"text": text}]}
for message in [
    {"id": 0, "method": "initialize", "params": {"processId": 1, "capabilities": {}}},
    {"method": "textDocument/didOpen", "params": {"textDocument": document}},
    {"method": "textDocument/didChange", "params": change},
    {"id": 1, "method": "shutdown"},
    {"method": "exit"},
]:
    body = json.dumps(message | {"jsonrpc": "2.0"})
    sys.stdout.write(f"Content-Length: {len(body)}\r\n\r\n{body}")
