// Says why the kernels cannot run on this machine, and what to do about it.
#pragma once

#include <cuda_runtime.h>

#include <string>
#include <vector>

namespace fastppr {
namespace {

inline std::string dotted(int major, int minor) {
  return std::to_string(major) + "." + std::to_string(minor);
}

inline std::string cuda_version(int number) { return dotted(number / 1000, number % 1000 / 10); }

inline std::string explain(cudaError_t status, int device) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  const std::string toolkit = cuda_version(CUDART_VERSION);
  const std::string reinstall =
      "run `pip install --force-reinstall --no-deps --no-cache-dir .` in fastppr's source folder.";
  std::string text = cudaGetErrorString(status);
  text += ". They were built with CUDA " + toolkit + ", and ";
  if (driver == 0) return text + "this machine has no NVIDIA driver. Install one.";
  text += "the driver supports CUDA " + cuda_version(driver) + ".";

  if (status == cudaErrorInsufficientDriver || status == cudaErrorCallRequiresNewerDriver ||
      status == cudaErrorUnsupportedPtxVersion) {
    return text + " Update the driver to one for CUDA " + toolkit + ". Or set CUDA_HOME to a " +
           "toolkit no newer than " + cuda_version(driver) + " and " + reinstall;
  }
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    int major = 0, minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    return text + " This GPU has compute capability " + dotted(major, minor) +
           ", and the build has code for " FASTPPR_CUDA_ARCHITECTURES
           ". Set CUDA_HOME to a toolkit that supports the GPU (CUDA 12, if it is below 7.5) and, "
           "on this machine, " +
           reinstall;
  }
  return text;
}

// See survey_devices in control.h. All kernels lie in one image, so any one stands for them all.
template <class Kernel>
std::vector<std::string> survey_devices_for(Kernel* kernel) {
  int count = 0, current = 0;
  const cudaError_t counted = cudaGetDeviceCount(&count);
  std::vector<std::string> lines;
  if (counted != cudaSuccess) lines.push_back("the kernels cannot run: " + explain(counted, 0));
  if (count > 0) cudaGetDevice(&current);
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    cudaFuncAttributes unused;
    cudaError_t status = cudaGetDeviceProperties(&properties, device);
    if (status == cudaSuccess) status = cudaSetDevice(device);
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&unused, kernel);
    lines.push_back(std::string(properties.name) + ": the kernels " +
                    (status == cudaSuccess ? "load" : "cannot run: " + explain(status, device)));
  }
  if (count > 0) cudaSetDevice(current);
  cudaGetLastError();
  return lines;
}

}  // namespace
}  // namespace fastppr
