// Packs a state into 32-bit words. Narrow values share a word.

#include "kernelfuse/Emit/Words.h"

using namespace mlir;

namespace kernelfuse {

namespace {
/// Where a value is: from bit `shift` of word `word`, and in the next word too if it is wide.
struct Field {
  int word, shift;
  unsigned bits;
};

struct WordLayout {
  explicit WordLayout(TypeRange state) {
    int shared = -1, used = 32;
    for (Type type : state) {
      int bits = static_cast<int>(getBitWidth(type));
      if (bits >= 32) {
        fields.push_back({words, 0, static_cast<unsigned>(bits)});
        words += (bits + 31) / 32;
        continue;
      }
      if (used + bits > 32) {
        shared = words++;
        used = 0;
      }
      fields.push_back({shared, used, static_cast<unsigned>(bits)});
      used += bits;
    }
  }
  SmallVector<Field> fields;
  int words = 0;
};
} // namespace

int countWords(TypeRange state) { return WordLayout(state).words; }

Values packWords(Emitter &e, ValueRange state) {
  WordLayout packing(state.getTypes());
  Values words(packing.words, e.i32(0));
  for (auto [value, field] : llvm::zip_equal(state, packing.fields)) {
    Int bits = e.toBits(value);
    words[field.word] = bits.toWidth(32) << field.shift | e(words[field.word]);
    if (field.bits > 32)
      words[field.word + 1] = (bits >> 32).toWidth(32);
  }
  return words;
}

Values unpackWords(Emitter &e, ValueRange words, TypeRange state) {
  WordLayout packing(state);
  Values values;
  for (auto [type, field] : llvm::zip_equal(state, packing.fields)) {
    Int bits = e(words[field.word]) >> field.shift;
    if (field.bits > 32)
      bits = bits.toWidth(64) | e(words[field.word + 1]).toWidth(64) << 32;
    values.push_back(e.fromBits(bits, type));
  }
  return values;
}

} // namespace kernelfuse
