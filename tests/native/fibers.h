// Threads that run one at a time and switch only where they say so. This needs GCC.
#pragma once

#include <ucontext.h>

#include <functional>
#include <vector>

namespace fastppr {
namespace {

class Fiber {
 public:
  bool done = true;

  // The next `resume` starts `body`, which must outlive the run.
  void assign(const std::function<void()>& body) {
    if (stack_.empty()) make_stack();
    body_ = &body;
    done = false;
  }

  // Runs the fiber until it pauses or is done.
  void resume() {
    current_ = this;
    jump(caller_, place_);
  }

  static void pause() { jump(current_->place_, caller_); }

 private:
  using Place = void* [5];

  // swapcontext makes a system call, and a test switches millions of times. Both functions are
  // hidden from ASan, which takes a long jump for the unwinding of one stack.
  __attribute__((noipa, no_sanitize_address)) static void jump(Place from, Place to) {
    if (__builtin_setjmp(from) == 0) leave_for(to);
  }
  __attribute__((noipa, no_sanitize_address)) static void leave_for(Place to) {
    __builtin_longjmp(to, 1);
  }

  __attribute__((noipa, no_sanitize_address)) void make_stack() {
    stack_.resize(64 << 10);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack_.data();
    context.uc_stack.ss_size = stack_.size();
    makecontext(&context, serve, 0);
    current_ = this;
    if (__builtin_setjmp(caller_) == 0) setcontext(&context);
  }

  static void serve() {
    for (;;) {
      pause();
      (*current_->body_)();
      current_->done = true;
    }
  }

  static inline Fiber* current_;
  static inline Place caller_;
  Place place_;
  std::vector<char> stack_;
  const std::function<void()>* body_;
};

}  // namespace
}  // namespace fastppr
