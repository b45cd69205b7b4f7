test_sources = files(
  'base/error_test.cc',
  'base/processors_test.cc',
  'base/text_test.cc',
  'base/threads_test.cc',
  'c/interface_test.cc',
  'cache/block_cache_test.cc',
  'daemon/direct_io_test.cc',
  'derive/recipe_test.cc',
  'disk_cache/writer_process_test.cc',
  'model/assemble_test.cc',
  'model/floats_test.cc',
  'model/layout_test.cc',
  'pack/difference_test.cc',
  'pack/fast_test.cc',
  'pack/pack_test.cc',
  'pack/predict_test.cc',
  'source/checked_test.cc',
  'source/compose_test.cc',
  'source/conformance_test.cc',
  'source/decompress_test.cc',
  'source/kinds.cc',
  'source/stack_test.cc',
  'source/zstd_chunks_test.cc',
  'support/loopback_server.cc',
  'support/main.cc',
  'support/support.cc',
  'tree/names_test.cc',
)

unit_tests = executable(
  'unit_tests',
  test_sources,
  '../fs/daemon/direct_io.cc',
  cpp_args: ['-O0', '-DTENSORMOUNT_TESTS="@0@"'.format(meson.current_source_dir())],
  dependencies: [disk_cache_dep, dependency('gtest'), dependency('gmock'), cpp.find_library('rapidcheck')],
  build_by_default: false,
)
test('unit', unit_tests, protocol: 'gtest', timeout: 300)

# Only clang can link it: see scripts/fuzz.
executable(
  'fuzzer',
  files('fuzz/exercise.cc', 'fuzz/targets.cc'),
  link_args: '-fsanitize=fuzzer',
  dependencies: lib_dep,
  build_by_default: false,
)
