"""The compiler's limits that tracing must know, as include/kernelfuse/Support/Limits.h has them."""

MAX_RANK = 8
#: The real numbers in the state of one scan or reduction.
MAX_STATE_WIDTH = 64
#: The compiler keeps a static dimension of up to this size in registers.
MAX_COMPONENTS = 32
MAX_OPERATIONS = 1_000_000
