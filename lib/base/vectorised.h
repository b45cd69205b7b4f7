#pragma once

// Compiles a function for each instruction set worth having, and picks one when the program starts. Its loops are plain
// C++ that the compiler vectorises. ARM64 needs no choice, since NEON is always there. The choice is made before a
// sanitizer has started, so sanitizer builds have only the baseline version.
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
