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

TEST_P(Bindings, ElevenOnesAreRightOnEveryReplay) {
  Integers in(*device, 11, 1), out(*device, 11);
  kf::Binding binding(load(sumProgram), {in}, {out});
  for (int replay = 0; replay < 3; ++replay) {
    out.clear();
    run(binding);
    EXPECT_EQ(out.get(), (Values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  }
}

TEST_P(Bindings, AnExecutableLaunchesOnTheOperandsAndScalarsOfEachCall) {
  kf::Executable executable = load(branchesProgram, tinyTiles);
  Branches operands(*device, 2000);
  struct Lender {
    Integers memory;
    size_t mostBytes;
  } lender{{*device, 4096}, 4 * 4096};
  auto lending = kf::defaults<KfLaunchOptions>();
  lending.user = &lender;
  lending.lend = [](void *user, size_t bytes) {
    auto &own = *static_cast<Lender *>(user);
    return bytes <= own.mostBytes ? own.memory.view.data : nullptr;
  };
  auto launch = [&](int64_t length, int32_t k, const KfLaunchOptions &options) {
    operands.down.clear();
    executable.launch({operands.x.first(length), operands.y, scalar(k)},
                      {operands.down.first(length), operands.flipped}, options);
    device->synchronize();
    return operands.holds(length, k);
  };
  for (int32_t call = 0; call < 60; ++call)
    EXPECT_TRUE(launch(call % 2 ? 2000 : 7 + call, call % 3,
                       call % 5 ? lending : kf::defaults<KfLaunchOptions>()))
        << call;
  if (GetParam() == KfDeviceReference)
    return;
  lender.mostBytes = 0;
  EXPECT_THAT(errorOf([&] { launch(2000, 0, lending); }, KfOutOfMemory),
              HasSubstr("bytes for temporaries"));
}

TEST_P(Bindings, EachBindingOfABatchKeepsItsOwnTable) {
  kf::Executable executable = load(twoSumsProgram, tinyTiles);
  Integers ones(*device, 70, 1), twos(*device, 2000, 2);
  std::vector<Integers> outs;
  for (size_t size : {70, 2000, 2000, 70})
    outs.emplace_back(*device, size);
  kf::Binding first(executable, {ones, twos}, {outs[0], outs[1]}),
      second(executable, {twos, ones}, {outs[2], outs[3]});
  for (int replay = 0; replay < 3; ++replay) {
    std::ranges::for_each(outs, &Integers::clear);
    run(first);
    run(second);
    for (const Integers &out : outs)
      EXPECT_EQ(out.get(), out.view.shape[0] == 70 ? multiples(70) : multiples(2000, 2));
  }
}

TEST_P(Bindings, MembersOfABatchMaySwapTheirSizes) {
  Integers ones(*device, 3000, 1), one(*device, 3000), other(*device, 3000);
  kf::Binding binding(load(twoSumsProgram, tinyTiles), {ones, ones}, {one, other});
  for (auto [left, right] : {std::pair{100, 3000}, {3000, 100}, {0, 7}, {100, 3000}}) {
    one.clear();
    other.clear();
    binding.update({ones.first(left), ones.first(right)}, {one.first(left), other.first(right)});
    run(binding);
    EXPECT_EQ(one.get(left), multiples(left));
    EXPECT_EQ(other.get(right), multiples(right));
  }
}

TEST_P(Bindings, ExclusiveSumGoesIntoItsOwnBuffer) {
  kf::Executable executable = load(inPlace, tinyTiles);
  Integers few(*device, {2, 5, 1}), many(*device, 5001, 3);
  for (const Integers *x : {&few, &many}) {
    kf::Binding binding(executable, {*x}, {*x});
    EXPECT_EQ(binding.getLaunches().size(), GetParam() == KfDeviceReference ? 0U : 1U);
    run(binding);
  }
  EXPECT_EQ(few.get(), (Values{0, 2, 7}));
  Values offsets = multiples(5000, 3);
  offsets.insert(offsets.begin(), 0);
  EXPECT_EQ(many.get(), offsets);
}

TEST_P(Bindings, ReversalInPlaceGoesThroughATemporary) {
  std::string source = R"(
func.func @flip(%x: tensor<3000xi32> {kernel.alias = 0}) -> tensor<3000xi32> {
  %y = tensor.extract_slice %x[2999] [3000] [-1] : tensor<3000xi32> to tensor<3000xi32>
  return %y : tensor<3000xi32>
})";
  Values values = multiples(3000);
  Integers x(*device, values);
  kf::Binding binding(load(source, tinyTiles), {x}, {x});
  run(binding);
  std::ranges::reverse(values);
  EXPECT_EQ(x.get(), values);
}

TEST_P(Bindings, PitchedAndShiftedRowsAreAsPackedOnes) {
  constexpr int64_t rows = 5, columns = 1024, pitch = 1185;
  kf::Executable executable = load(R"(
func.func @rows(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %s = kernel.scan add %x axis = 1 : (tensor<?x?xi32>) -> tensor<?x?xi32>
  return %s : tensor<?x?xi32>
})");
  Values values = multiples(rows * pitch);
  Integers wide(*device, values), out(*device, rows * columns);
  for (auto [offset, step] : {std::pair<int64_t, int64_t>{0, pitch}, {1, columns}, {1, pitch}}) {
    kf::Tensor view = wide.slice(0, {rows, columns}, {step, 1});
    DLTensor in = view;
    in.byte_offset = 4 * offset;
    kf::Binding binding(executable, {in}, {out.slice(0, {rows, columns})});
    run(binding);
    Values sums;
    for (int64_t row = 0; row < rows; ++row)
      std::partial_sum(&values[offset + row * step], &values[offset + row * step + columns],
                       std::back_inserter(sums));
    EXPECT_EQ(out.get(), sums);
  }
}

TEST_P(Bindings, UpdatesMoveBetweenBlocksAndClustersOfEachSize) {
  kf::Executable executable = load(R"(
    !T = tensor<?xi32>
    func.func @rest(%x: !T) -> !T {
      %total = kernel.reduce add %x axes = [0] : (!T) -> tensor<1xi32>
      %s = kernel.scan add %x axis = 0 : (!T) -> !T
      %r = kernel.map %total, %s : (tensor<1xi32>, !T) -> !T {
      ^bb0(%all: i32, %so_far: i32):
        %0 = arith.subi %all, %so_far : i32
        kernel.yield %0 : i32
      }
      return %r : !T
    })",
                                   tinyTiles);
  Integers ones(*device, 256, 1), rest(*device, 256);
  kf::Binding binding(executable, {ones.first(1)}, {rest.first(1)});
  for (auto [length, blocks] : {std::pair(30, 1U), {100, 4}, {250, 8}, {20, 1}, {200, 8}}) {
    binding.update({ones.first(length)}, {rest.first(length)});
    run(binding);
    Values wanted(length);
    std::iota(wanted.rbegin(), wanted.rend(), 0);
    EXPECT_EQ(rest.get(length), wanted);
    EXPECT_TRUE(GetParam() >= KfDeviceCpu || binding.getLaunches().front().grid == blocks);
  }
}

TEST_P(Bindings, OperandsThatOnlyMoveAreCheckedAndChooseAgain) {
  constexpr int64_t length = 1024;
  Values values = multiples(4 * length);
  Integers all(*device, values);
  auto at = [&](int64_t offset) { return all.slice(offset, {length}); };
  kf::Binding binding(load(inPlace), {at(0)}, {at(2 * length)});
  for (auto [from, to] : {std::pair<int64_t, int64_t>{4, 2 * length + 8},
                          {1, 2 * length},
                          {8, 2 * length + 3},
                          {16, 16},
                          {length, 0}}) {
    binding.update({at(from)}, {at(to)});
    EXPECT_THAT(errorOf([&] { binding.update({at(from)}, {at(from + 64)}); }),
                HasSubstr("overlaps"));
    all.set(values);
    run(binding);
    Values wanted = values;
    std::exclusive_scan(&values[from], &values[from + length], &wanted[to], 0);
    EXPECT_EQ(all.get(), wanted) << from << " to " << to;
  }
}

TEST_P(Bindings, OverlapsAreRefusedByName) {
  Integers all(*device, 64);
  auto bind = [&](const std::string &source, const kf::Tensor &in, const kf::Tensor &out) {
    return errorOf([&] { kf::Binding(load(source), {in}, {out}); });
  };
  kf::Tensor first = all.first(8);
  EXPECT_THAT(
      bind(sumProgram, first, first),
      HasSubstr("result 0 of 'sum' overlaps argument 0 of 'sum'; give it memory of its own"));
  EXPECT_THAT(bind(sumProgram, first, all.slice(14, {8}, {-1})), HasSubstr("overlaps argument 0"));
  EXPECT_THAT(bind(inPlace, first, all.slice(7, {8})),
              HasSubstr("must be the identical view or disjoint"));
  EXPECT_THAT(bind(sumProgram, first, all.slice(32, {8}, {0})),
              HasSubstr("overlap its own elements"));
  EXPECT_THAT(bind(sumProgram, all.slice(0, {8}, {4}), all.slice(2, {8}, {6})),
              HasSubstr("overlaps"));
  EXPECT_EQ(bind(sumProgram, first, all.slice(8, {8})), "no error");
  EXPECT_EQ(bind(sumProgram, all.slice(0, {8}, {2}), all.slice(1, {8}, {4})), "no error");
}

TEST_P(Bindings, WrongOperandsAreRefusedByNameAndLeaveTheOldOnes) {
  Integers in(*device, 8, 1), out(*device, 9);
  kf::Binding binding(load(sumProgram), {in}, {out.first(8)});
  kf::Tensor right = out.first(8);
  auto refuse = [&](void (*spoil)(DLTensor &)) {
    DLTensor result = right;
    spoil(result);
    return errorOf([&] { binding.update({in}, {result}); });
  };
  static int64_t nine = 9, negative = -1, huge = int64_t{1} << 60;
  EXPECT_THAT(refuse([](DLTensor &t) { t.shape = &nine; }),
              HasSubstr("result 0 of 'sum' is 8xi32, but got 9xi32"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.shape = &negative; }),
              HasSubstr("sizes must be 0 or more"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.shape = nullptr; }), HasSubstr("has ndim 1 and no shape"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.ndim = 99; }), HasSubstr("has ndim 99"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.strides = &huge; }), HasSubstr("reaches past any memory"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.data = nullptr; }),
              HasSubstr("result 0 of 'sum' is incomplete"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.byte_offset = 2; }), HasSubstr("align it to 4 bytes"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.dtype.lanes = 4; }),
              HasSubstr("with 32 bits and 4 lane(s)"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.dtype.code = kDLFloat; }), HasSubstr("but got 8xf32"));
  EXPECT_THAT(refuse([](DLTensor &t) { t.device = {kDLCUDA, 5}; }),
              HasSubstr("result 0 of 'sum' is on GPU 5; put it on"));
  EXPECT_THAT(errorOf([&] { binding.update({in}, {}); }), HasSubstr("has 1 result(s), but got 0"));
  EXPECT_THAT(errorOf([&] { binding.update({}, {right}); }),
              HasSubstr("takes 1 argument(s), but got 0"));
  run(binding);
  EXPECT_EQ(out.get(8), multiples(8));
}

INSTANTIATE_TEST_SUITE_P(, Bindings,
                         onDevices({KfDeviceReference, KfDeviceCpu, KfDeviceSim, KfDeviceCuda}),
                         getDeviceName);

} // namespace
} // namespace kernelfuse::testing
