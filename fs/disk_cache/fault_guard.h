#pragma once

namespace tensormount {

bool SurvivesFaults(void (*work)(const void*), const void* argument);

// Runs `work`, and returns false if it raised SIGSEGV, SIGBUS, SIGFPE or SIGABRT, as LMDB does on a damaged file.
// The stack is abandoned, not unwound: `work` may hold nothing with a destructor.
template <typename Work>
bool SurvivesFaults(const Work& work) {
  return SurvivesFaults([](const void* argument) { (*static_cast<const Work*>(argument))(); }, &work);
}

// From now on such a signal ends the process at once, guarded or not. It is for work that may have harmed the heap.
void ExitOnFaults(int status);

}  // namespace tensormount
