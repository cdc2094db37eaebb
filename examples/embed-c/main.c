// Compiles a scan at run time and runs it: on the GPU if there is one, else on the CPU.
//
//   cc main.c $(pkg-config --cflags --libs kernelfuse) -o offsets

#include <kernelfuse/compiler.h>

#include <stdio.h>
#include <stdlib.h>

static const char text[] =
    "func.func @offsets(%x: tensor<?xi32>) -> tensor<?xi32> {\n"
    "  %s = kernel.scan add %x axis = 0 exclusive : (tensor<?xi32>) -> tensor<?xi32>\n"
    "  return %s : tensor<?xi32>\n"
    "}\n";

static KfDiagnostics *why;

static void check(KfStatus status) {
  if (status == KfOk)
    return;
  fprintf(stderr, "%s\n", kfDiagnosticsGetText(why));
  exit(1);
}

int main(void) {
  KfDevice *device;
  KfProgram *program;
  KfExecutable *executable;
  check(kfDeviceOpen(NULL, &device, &why));
  KfFile source = {"offsets.mlir", text, sizeof text - 1};
  KfCompileOptions options = {.size = sizeof options, .device = device};
  check(kfCompile(&source, &options, &program, &why));
  check(kfExecutableCreate(program, device, &executable, &why));

  int32_t values[] = {2, 5, 1, 3};
  int64_t length = 4, resultLength;
  DLTensor x = {
      .device = kfDeviceGetPlace(device), .ndim = 1, .dtype = {kDLInt, 32, 1}, .shape = &length};
  DLTensor y = {.device = x.device, .ndim = 1, .shape = &resultLength};
  check(kfProgramInferResults(program, &x, 1, &y, 1, &why));
  check(kfDeviceAllocate(device, sizeof values, &x.data, &why));
  check(kfDeviceAllocate(device, resultLength * y.dtype.bits / 8, &y.data, &why));
  check(kfDeviceUpload(device, x.data, values, sizeof values, &why));

  KfBinding *binding;
  check(kfBindingCreate(executable, &x, 1, &y, 1, &binding, &why));
  check(kfBindingLaunch(binding, /*stream=*/NULL, &why));
  check(kfDeviceSynchronize(device, /*stream=*/NULL, &why));
  check(kfDeviceDownload(device, values, y.data, sizeof values, &why));
  printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);

  kfBindingDestroy(binding);
  kfExecutableDestroy(executable);
  kfProgramDestroy(program);
  kfDeviceDestroy(device);
  return 0;
}
