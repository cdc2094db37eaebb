// Bindings on views that kernel-run cannot make: pitched, shifted, in place and overlapping.

#include "Harness.h"

namespace kernelfuse::testing {
namespace {

using Bindings = OnDevice;

const std::string inPlace = R"(
func.func @offsets(%x: tensor<?xi32> {kernel.alias = 0}) -> tensor<?xi32> {
  %s = kernel.scan add %x axis = 0 exclusive : (tensor<?xi32>) -> tensor<?xi32>
  return %s : tensor<?xi32>
})";

Tensor slice(const Integers &all, int64_t offset, Shape shape, Shape strides) {
  return {ElementType::I32, static_cast<int32_t *>(all.view.data) + offset, std::move(shape),
          std::move(strides)};
}

TEST_P(Bindings, ElevenOnesAreRightOnEveryReplay) {
  Integers in(*device, std::vector<int32_t>(11, 1)), out(*device, std::vector<int32_t>(11));
  Binding binding = take(Binding::create(load(device, sumProgram), {&in.view, 1}, {&out.view, 1}));
  for (int replay = 0; replay < 3; ++replay) {
    out.set(std::vector<int32_t>(11));
    run(binding);
    EXPECT_EQ(out.get(), (std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  }
}

TEST_P(Bindings, EachBindingOfABatchKeepsItsOwnTable) {
  std::shared_ptr<Executable> executable = load(device, twoSumsProgram, tinyTiles);
  Integers ones(*device, std::vector<int32_t>(70, 1)), twos(*device, std::vector<int32_t>(2000, 2));
  std::vector<Integers> outs;
  for (size_t size : {70, 2000, 2000, 70})
    outs.emplace_back(*device, std::vector<int32_t>(size));
  Binding first = take(Binding::create(executable, std::array{ones.view, twos.view},
                                       std::array{outs[0].view, outs[1].view}));
  Binding second = take(Binding::create(executable, std::array{twos.view, ones.view},
                                        std::array{outs[2].view, outs[3].view}));
  for (int replay = 0; replay < 3; ++replay) {
    for (const Integers &out : outs)
      out.set(std::vector<int32_t>(out.view.shape[0]));
    run(first);
    run(second);
    for (const Integers &out : outs)
      EXPECT_EQ(out.get(), out.view.shape[0] == 70 ? multiples(70) : multiples(2000, 2));
  }
}

TEST_P(Bindings, ExclusiveSumGoesIntoItsOwnBuffer) {
  std::shared_ptr<Executable> executable = load(device, inPlace, tinyTiles);
  Integers few(*device, {2, 5, 1}), many(*device, std::vector<int32_t>(5001, 3));
  for (const Integers *x : {&few, &many}) {
    Binding binding = take(Binding::create(executable, {&x->view, 1}, {&x->view, 1}));
    EXPECT_EQ(binding.getLaunches().size(), 1U);
    run(binding);
  }
  EXPECT_EQ(few.get(), (std::vector{0, 2, 7}));
  std::vector<int32_t> offsets = multiples(5000, 3);
  offsets.insert(offsets.begin(), 0);
  EXPECT_EQ(many.get(), offsets);
}

TEST_P(Bindings, ReversalInPlaceGoesThroughATemporary) {
  std::string source = R"(
func.func @flip(%x: tensor<3000xi32> {kernel.alias = 0}) -> tensor<3000xi32> {
  %y = tensor.extract_slice %x[2999] [3000] [-1] : tensor<3000xi32> to tensor<3000xi32>
  return %y : tensor<3000xi32>
})";
  std::vector<int32_t> values = multiples(3000);
  Integers x(*device, values);
  Binding binding =
      take(Binding::create(load(device, source, tinyTiles), {&x.view, 1}, {&x.view, 1}));
  run(binding);
  std::ranges::reverse(values);
  EXPECT_EQ(x.get(), values);
}

TEST_P(Bindings, PitchedAndShiftedRowsAreAsPackedOnes) {
  constexpr int64_t rows = 5, columns = 1024, pitch = 1185;
  std::shared_ptr<Executable> executable = load(device, R"(
func.func @rows(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %s = kernel.scan add %x axis = 1 : (tensor<?x?xi32>) -> tensor<?x?xi32>
  return %s : tensor<?x?xi32>
})");
  std::vector<int32_t> values = multiples(rows * pitch);
  Integers wide(*device, values), out(*device, multiples(rows * columns));
  for (auto [offset, step] : {std::pair<int64_t, int64_t>{0, pitch}, {1, columns}, {1, pitch}}) {
    Tensor in = slice(wide, offset, {rows, columns}, {step, 1}),
           packed = slice(out, 0, {rows, columns}, {columns, 1});
    Binding binding = take(Binding::create(executable, {&in, 1}, {&packed, 1}));
    run(binding);
    std::vector<int32_t> sums;
    for (int64_t row = 0; row < rows; ++row)
      std::partial_sum(&values[offset + row * step], &values[offset + row * step + columns],
                       std::back_inserter(sums));
    EXPECT_EQ(out.get(), sums);
  }
}

TEST_P(Bindings, OverlapsAreRefusedByName) {
  Integers all(*device, multiples(64));
  auto bind = [&](const std::string &source, const Tensor &in, const Tensor &out) {
    return Binding::create(load(device, source), {&in, 1}, {&out, 1}).getStatus();
  };
  Tensor first = slice(all, 0, {8}, {1}), shifted = slice(all, 7, {8}, {1});
  EXPECT_TRUE(
      mentions(bind(sumProgram, first, first),
               "result 0 of 'sum' overlaps argument 0 of 'sum'; give it memory of its own"));
  EXPECT_TRUE(mentions(bind(sumProgram, first, slice(all, 14, {8}, {-1})), "overlaps argument 0"));
  EXPECT_TRUE(mentions(bind(inPlace, first, shifted), "must be the identical view or disjoint"));
  EXPECT_TRUE(
      mentions(bind(sumProgram, first, slice(all, 32, {8}, {0})), "overlap its own elements"));
  EXPECT_TRUE(
      mentions(bind(sumProgram, slice(all, 0, {8}, {4}), slice(all, 2, {8}, {6})), "overlaps"));
  check(bind(sumProgram, first, slice(all, 8, {8}, {1})));
  check(bind(sumProgram, slice(all, 0, {8}, {2}), slice(all, 1, {8}, {4})));
}

TEST_P(Bindings, WrongOperandsAreRefusedByName) {
  Integers in(*device, multiples(8)), out(*device, multiples(9));
  std::shared_ptr<Executable> executable = load(device, sumProgram);
  auto bind = [&](const Tensor &result) {
    return Binding::create(executable, {&in.view, 1}, {&result, 1}).getStatus();
  };
  EXPECT_TRUE(mentions(bind(out.view), "result 0 of 'sum' is 8xi32, but got 9xi32"));
  EXPECT_TRUE(
      mentions(bind({ElementType::I32, nullptr, {8}, {1}}), "result 0 of 'sum' is incomplete"));
  EXPECT_TRUE(mentions(bind({ElementType::I32, static_cast<char *>(out.view.data) + 2, {8}, {1}}),
                       "align it to 4 bytes"));
  EXPECT_TRUE(mentions(Binding::create(executable, {&in.view, 1}, {}).getStatus(),
                       "has 1 result(s), but got 0"));
  EXPECT_TRUE(mentions(Binding::create(executable, {}, {&out.view, 1}).getStatus(),
                       "takes 1 argument(s), but got 0"));
}

INSTANTIATE_TEST_SUITE_P(, Bindings, ::testing::Values("sim", "cuda"), getDeviceName);

} // namespace
} // namespace kernelfuse::testing
