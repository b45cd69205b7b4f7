#pragma once

// TENSORMOUNT_VECTORISED compiles a function twice, for AVX2 and for baseline x86-64, and picks a version when the
// program starts. Write the function's loops in plain C++, for the compiler to vectorise. ARM64 needs only one version,
// since it always has NEON. Sanitizer builds get only the baseline version, because the code that picks a version would
// run before the sanitizer is initialised.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define TENSORMOUNT_VECTORISED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define TENSORMOUNT_VECTORISED
#endif

// Put this before a loop whose iterations touch different memory, so that the compiler may vectorise it.
#ifdef __clang__
#define TENSORMOUNT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TENSORMOUNT_INDEPENDENT _Pragma("GCC ivdep")
#endif
