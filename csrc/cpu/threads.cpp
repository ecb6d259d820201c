// A parallel region ends when its last thread does. So where another process competes for a core,
// each region can wait a whole time slice, and threads that spin meanwhile make it worse. This file
// notices such waits. For a while it then uses fewer threads, and has libgomp sleep and not spin,
// which also helps torch's own operators. No result depends on either.
#include "threads.h"

#ifdef __linux__
#include <dlfcn.h>
#include <time.h>

#include <algorithm>
#include <system_error>
#include <thread>

// torch's runtime, called directly so that no compiler links another.
#pragma GCC visibility push(default)
extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num() noexcept;
int omp_get_num_threads() noexcept;
int omp_get_num_procs() noexcept;
}
#pragma GCC visibility pop

namespace fastppr {
namespace {

// All in seconds.
constexpr double kShortestStall = 0.5e-3;  // waking a sleeping thread takes less
constexpr double kWindow = 0.04;           // of regions, between two verdicts
constexpr double kRespite = 1.0;           // on fewer threads, before all are tried again
constexpr double kCrowdedShare = 0.3;      // of a window, lost in stalls
constexpr int kMostIdleThreads = 16;

double seconds(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

// libgomp stops spinning while it has more threads than there are cores, as its manual says under
// GOMP_SPINCOUNT. A thread that has run a region keeps an idle pool until it ends.
void stop_spinning_for(double duration, int threads) {
  const int idle = std::max(omp_get_num_procs() - threads, 0) + 2;
  if (idle > kMostIdleThreads) return;
  try {
    std::thread([=] {
      GOMP_parallel([](void*) {}, nullptr, idle, 0);
      std::this_thread::sleep_for(std::chrono::duration<double>(duration));
    }).detach();
  } catch (const std::system_error&) {  // without the thread, waits are only slower
  }
}

// What the calling thread has seen of its regions.
class Crowding {
 public:
  int usable(int threads) {
    if (shed_ > 0 && seconds(CLOCK_MONOTONIC) > until_) shed_ = 0;
    return std::max(1, threads - shed_);
  }

  void observe(int threads, double took, double stall, int stalled_threads) {
    total_ += took;
    lost_ += stall;
    regions_stalled_ += stall > 0;
    most_stalled_ = std::max(most_stalled_, stalled_threads);
    if (total_ < kWindow) return;
    // One long stall is more likely a pause of the whole machine. More threads than cores are the
    // caller's own choice.
    if (lost_ > kCrowdedShare * total_ && regions_stalled_ > 2 && threads <= omp_get_num_procs()) {
      stop_spinning_for(1.2 * kRespite, threads + shed_);
      shed_ += (most_stalled_ + 1) / 2;
      until_ = seconds(CLOCK_MONOTONIC) + kRespite;
    }
    total_ = lost_ = regions_stalled_ = most_stalled_ = 0;
  }

 private:
  double total_ = 0, lost_ = 0, until_ = 0;
  int regions_stalled_ = 0, most_stalled_ = 0, shed_ = 0;
};

thread_local Crowding crowding;

struct Region {
  Member member;
  void* work;
  double start = seconds(CLOCK_MONOTONIC);
  std::atomic<int> stalled{0};
  std::atomic<double> stall{0};  // that of any one stalled thread

  static void run(void* self) {
    Region& region = *static_cast<Region*>(self);
    const double before = seconds(CLOCK_THREAD_CPUTIME_ID);
    region.member(region.work, omp_get_thread_num(), omp_get_num_threads());
    const double took = seconds(CLOCK_MONOTONIC) - region.start;
    if (took < kShortestStall) return;
    const double off_core = took - (seconds(CLOCK_THREAD_CPUTIME_ID) - before);
    if (off_core < kShortestStall) return;
    ++region.stalled;
    if (off_core > region.stall) region.stall = off_core;
  }
};

}  // namespace

int usable_threads(int threads) { return crowding.usable(threads); }

void run_region(int threads, Member member, void* work) {
  Region region{member, work};
  GOMP_parallel(Region::run, &region, threads, 0);
  crowding.observe(threads, seconds(CLOCK_MONOTONIC) - region.start, region.stall, region.stalled);
}

bool release_threads() {
  constexpr int kSoftPause = 1;  // omp_pause_soft; older runtimes lack the function
  const auto pause = reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  return pause && pause(kSoftPause) == 0;
}

}  // namespace fastppr
#else
namespace fastppr {

int usable_threads(int) { return 1; }
void run_region(int, Member member, void* work) { member(work, 0, 1); }
bool release_threads() { return true; }

}  // namespace fastppr
#endif
