#pragma once

// Recovers from the fatal signals that LMDB raises on a damaged file.

namespace tensormount {

bool SurvivesFaults(void (*work)(const void*), const void* argument);

// Runs `work`, and returns false if it raised SIGSEGV, SIGBUS, SIGFPE or SIGABRT, as LMDB does on a damaged file. A
// fault jumps out of `work` without unwinding the stack, so `work` must not hold any object with a destructor.
template <typename Work>
bool SurvivesFaults(const Work& work) {
  return SurvivesFaults([](const void* argument) { (*static_cast<const Work*>(argument))(); }, &work);
}

// From now on, SIGSEGV, SIGBUS, SIGFPE or SIGABRT exits the process with `status`, even inside SurvivesFaults. Use this
// where a fault may mean that the heap is corrupt.
void ExitOnFaults(int status);

}  // namespace tensormount
