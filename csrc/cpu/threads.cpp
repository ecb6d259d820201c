#include "threads.h"

#ifdef __linux__
#include <dlfcn.h>

#include <algorithm>

// torch's runtime, called directly so that no compiler links another.
#pragma GCC visibility push(default)
extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num() noexcept;
int omp_get_num_threads() noexcept;
}
#pragma GCC visibility pop

namespace fastppr {

// libgomp ends the threads that a smaller team leaves over, and starts new ones for the next larger
// team. So the whole pool enters, as it does for torch's operators, and the spare threads leave.
void run_region(int threads, Member member, void* work) {
  constexpr unsigned kWholePool = 0;
  auto enter = [&] {
    const int index = omp_get_thread_num(), count = std::min(threads, omp_get_num_threads());
    if (index < count) member(work, index, count);
  };
  GOMP_parallel([](void* f) { (*static_cast<decltype(enter)*>(f))(); }, &enter, kWholePool, 0);
}

bool release_threads() {
  constexpr int kSoftPause = 1;  // omp_pause_soft; older runtimes lack the function
  const auto pause = reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  return pause && pause(kSoftPause) == 0;
}

}  // namespace fastppr
#else
namespace fastppr {

void run_region(int, Member member, void* work) { member(work, 0, 1); }
bool release_threads() { return true; }

}  // namespace fastppr
#endif
