// Runs a precompiled sum on the GPU at two sizes, with no compiler in the process.

#include <kernelfuse/kernelfuse.hpp>

#include <iostream>

int main(int argc, char **argv) try {
  kf::Device gpu(KfDeviceCuda);
  kf::Program program = kf::Program::loadFile(argc > 1 ? argv[1] : "cumsum_i32.kfa");

  std::vector<int32_t> values(20'000, 1);
  size_t bytes = values.size() * sizeof(int32_t);
  std::shared_ptr<void> in = gpu.allocate(bytes), out = gpu.allocate(bytes);
  gpu.upload(in.get(), values.data(), bytes);

  kf::Tensor x{in.get(), gpu.getPlace(), {kDLInt, 32, 1}, {0}}, y = x;
  y.data = out.get();
  kf::Binding binding(kf::Executable(program, gpu), {x}, {y});
  for (int64_t length : {11, 20'000}) {
    x.shape = y.shape = {length};
    binding.update({x}, {y});
    binding.launch();
    gpu.synchronize();
    gpu.download(values.data(), out.get(), length * sizeof(int32_t));
    std::cout << values[length - 1] << "\n";
  }
} catch (const kf::Error &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
