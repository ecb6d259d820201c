// What the bindings can ask of a build with CUDA kernels, apart from running jobs.
#pragma once

#include <string>
#include <vector>

namespace fastppr::cuda {

// A line for each GPU, which says that the kernels load there or why they do not. If no GPU can be
// reached, the one line says why. This starts CUDA on every GPU.
std::vector<std::string> survey_devices();

}  // namespace fastppr::cuda
